from collections import Counter

import numpy as np

from chartsift.ml.drift import detect_drift
from chartsift.ml.protocol import Item
from chartsift.ml.splits import assign_folds, leakage_groups, overlaps_with, train_test_split

WORDS = ["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefghijklmnop"), (600, 6))]


def texts(count, seed=0, words=WORDS[:400]):
    return [" ".join(row) for row in np.random.default_rng(seed).choice(words, (count, 80))]


def items(written, prefix="", group=lambda i: ""):
    return [Item(f"{prefix}{i}", text, group(i)) for i, text in enumerate(written)]


def rescanned(text):
    return "FAX 1/2\r\n" + text[:100].upper() + "#" + text[101:300].replace(" ", ",\n") + "q" + text[301:]


def test_copies_and_patients_stay_together():
    originals = texts(100)
    both = items(originals, group=lambda i: f"patient {i // 2}") + items(map(rescanned, originals), "copy")
    assert len(set(leakage_groups(both))) == 50
    fold = assign_folds(both, 5)
    assert fold[:100] == fold[100:]
    assert fold[0:100:2] == fold[1:100:2]
    assert set(Counter(fold).values()) == {40}


def test_blank_pages_and_a_shared_letterhead_tie_nothing():
    letterhead = texts(1, 9)[0][:200]
    assert len(set(leakage_groups(items(["", " ", "--", "a", "b", *(letterhead + text for text in texts(50))])))) == 55
    assert leakage_groups(items(["폐렴 의심", "폐렴  의심.", "정상"])) == [0, 0, 1]


def test_a_split_is_even_in_labels_and_follows_its_seed():
    labels, pool = ["rare"] * 8 + ["common"] * 91 + ["single"], items(texts(100))
    train, test = train_test_split(pool, 0.25, labels)
    assert sorted(train + test) == list(range(100))
    assert Counter(labels[i] for i in test) == {"rare": 2, "common": 23}
    assert train_test_split(pool, 0.25, labels) == (train, test) != train_test_split(pool, 0.25, labels, seed=1)
    assert train_test_split([]) == ([], [])


def test_related_items():
    a, b, c, d = texts(4)
    asked = [Item("1", rescanned(a)), Item("2", b, "ann"), Item("3", c), Item("4", c, "bo")]
    assert overlaps_with(asked, [Item("5", a), Item("6", d, "ann")]) == [True, True, False, False]


def test_a_new_kind_of_document_is_drift():
    drift = detect_drift(items(texts(200)), items(texts(80, 1) + texts(20, 2, WORDS[400:460]), "new"))
    assert drift.drifted
    assert set(drift.words) <= set(WORDS[400:460])
    assert all(int(name.removeprefix("new")) >= 80 for name in drift.ids)


def test_a_steady_stream_or_one_long_chart_is_not():
    earlier = items(texts(100))
    assert not any(detect_drift(earlier, items(texts(40, seed))).drifted for seed in range(1, 11))
    chart = items(texts(40, 2, WORDS[400:460]), "chart", lambda i: "ann")
    assert not detect_drift(earlier, items(texts(40, 1)) + chart).drifted
    assert "20 unrelated" in detect_drift(earlier, chart).reason
