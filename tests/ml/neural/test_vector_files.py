"""Files of word vectors, as their tools write them and as people change them."""

import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartsift.errors import UserError
from chartsift.ml.neural.word_vectors import files
from chartsift.ml.neural.word_vectors.files import read_vectors

WORDS = ["the", "폐렴", "12", "café"]
ROWS = np.array([[0.5, -1, 2], [1e-3, 0, 7], [3, 4, 5], [-0.25, 8, 9]], np.float32)


def text(words=WORDS, rows=ROWS, header=True, gap=" ", end="\n"):
    lines = [gap.join([word, *map(str, row)]) for word, row in zip(words, rows, strict=True)]
    return "".join(line + end for line in [f"{len(rows)} {len(rows[0])}"] * header + lines).encode()


def binary(words=WORDS, rows=ROWS, end=b"\n"):
    entries = (word.encode() + b" " + row.astype("<f4").tobytes() + end for word, row in zip(words, rows, strict=True))
    return f"{len(rows)} {len(rows[0])}\n".encode() + b"".join(entries)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "given.vec"

    def read(content, **options):
        path.write_bytes(content)
        return read_vectors(path, **options)

    return read


FORMS = {
    "word2vec": text(),
    "fastText": text(end=" \n"),
    "GloVe": text(header=False),
    "GloVe with a phrase": text(header=False) + b"at name@example.org 1 2 3\n. . . 1 2 3\n",
    "binary": binary(),
    "binary without line feeds": binary(end=b""),
    "Windows": b"\xef\xbb\xbf" + text(end="\r\n"),
    "tabs and empty lines": b"\n" + text(gap="\t", end="\n\n"),
    "capitals": text([*map(str.upper, WORDS), "the", "New_York"], [*ROWS, ROWS[1], ROWS[2]]),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors(read, form, pack):
    vectors = read(pack(FORMS[form]))
    assert vectors.words == WORDS
    assert np.array_equal(vectors.rows, ROWS)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10_000), st.integers(2, 300), st.sampled_from([text, binary]))
def test_any_numbers_come_back(read, seed, size, write):
    rows = np.random.default_rng(seed).normal(size=(len(WORDS), size)).astype(np.float32)
    assert np.array_equal(read(write(rows=rows)).rows, rows)


def test_a_long_file_gives_its_first_words_and_those_of_the_project(read):
    words, rows = [f"w{i}" for i in range(3000)], np.arange(3000 * 200, dtype=np.float32).reshape(-1, 200) / 7
    vectors = read(binary(words, rows), wanted={"w2999", "absent"}, commonest=2)
    assert vectors.words == ["w0", "w1", "w2999"]
    assert np.array_equal(vectors.rows, rows[[0, 1, 2999]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "does not start"),
        (b"0 3\n", "no words"),
        (text(header=False, gap=","), "does not start"),
        (text().replace(b".", b","), "line 2 has something other than numbers"),
        (text().replace(b" 7.0", b""), "line 3 has 2 numbers"),
        (text().replace(b" 7.0", b" 7.0 1"), "line 3 has 4 numbers"),
        (text().replace(b"7.0", b"nan"), "line 3 has a number that is infinite"),
        (text().replace(b"4 3", b"9 3"), "promises 9 words, but it has 4"),
        (text().decode().replace("é", "e").encode("cp949"), "line 3 is not in UTF-8"),
        (text().decode().encode("utf-16"), "UTF-16"),
        (binary()[:-5], "cut short at entry 4"),
        (gzip.compress(text())[:-12], "gzip data are damaged"),
        (b"PK\x03\x04", "zip archive"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", "fastText model"),
        (b"\x80\x04\x95", "save_word2vec_format"),
        (b"9000000 3\n", "over 5,000,000 words"),
        (b"1 5000\n", "5,000 numbers each"),
        (gzip.compress(b"x" * 1_000_000), "line 1 is too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(UserError, match=f"given.vec cannot be read: .*{cause}"):
        read(content)


@pytest.mark.parametrize("content", [text(), binary()])
def test_a_file_past_the_size_limit_is_refused(read, monkeypatch, content):
    monkeypatch.setattr(files, "MAX_GIB", 0)
    with pytest.raises(UserError, match="GiB"):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"absent\.vec cannot be read: No such file"):
        read_vectors(tmp_path / "absent.vec")
