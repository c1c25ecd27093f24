"""Where a fax is cut, and `chartsift split`."""

import json
import random

import pytest

from chartsift.cli import main
from chartsift.linkage.splitting.boundary_features import fax_features
from chartsift.linkage.splitting.page_classifier import COVER, STARTS, PageClassifier
from chartsift.linkage.splitting.page_features import FaxPageInput
from testing.synthetic.faxes import drawn, save_fax

PROSE = "The wound has healed well and the sutures were taken out today.\nShe walks without help and sleeps through."
COVER_SHEET = "FAX COVER SHEET\nTo: Records\tFrom: Northside\nNumber of pages: 5"
LETTER = f"Harbor Clinic\n14 March 2025\nDear Dr Okoro,\n{PROSE}"
ENDING = "and we will see her again in the spring if the pain comes back.\nYours sincerely,\nLena Holm"
LAB = "LABORATORY REPORT\nPatient: {}\tMRN: {}\nPotassium\t4.1\nSodium\t139"


def items(*texts):
    return fax_features(map(FaxPageInput, texts))


def pages_that(learner, *texts):
    return [at for at, page in enumerate(items(*texts), 1) if learner.probability(page) > 0.5]


@pytest.mark.parametrize(
    "line",
    [
        "",
        "10/20/2025 09:15 FAX 555-201-7788\tNORTHSIDE\tP.00{}/005\n",
        "From: 555-201-7788\t20-Oct-2025 09:15\tPage {} of 5\n",
        "Page {} of 5\n",
        "FAX from Northside Page {} of 5\n",
    ],
)
def test_the_count_of_the_whole_fax_does_not_mislead(line):
    pages = COVER_SHEET, LETTER, ENDING, LAB.format("Ada Quist", 4471902), LAB.format("Tom Brandt", 8810345)
    stamped = [line.format(at) + page for at, page in enumerate(pages, 1)]
    assert pages_that(PageClassifier(STARTS), *stamped) == [1, 2, 4, 5]
    assert pages_that(PageClassifier(COVER), *stamped) == [1]


def test_a_document_counts_its_own_pages_past_blank_backs():
    pages = [f"{PROSE}\nPage 1 of 2", "", f"{LETTER}\nPage 2 of 2", "This page is intentionally left blank"]
    pages += [f"{PROSE}\nPage 1 of 1"]
    learner = PageClassifier(STARTS)
    assert pages_that(learner, *pages) == [1, 5]
    assert [learner.reason(item) for item in items(*pages)[1::3]] == ["A blank page", "Says that it is page 1"]


@pytest.mark.parametrize("task", [STARTS, COVER])
def test_corrections_are_learned_and_can_be_withdrawn(task):
    pages = LETTER, "Zephyr Wellness Partners\nRouting Slip\nKindly file whatever follows", ENDING
    learner, wanted = PageClassifier(task), [1, 2] if task == STARTS else [2]
    assert 2 not in pages_that(learner, *pages)
    learner.fit([(item, at in wanted) for at, item in enumerate(items(*pages), 1)] * 3)
    assert pages_that(learner, *pages) == wanted
    learner.fit([])
    assert 2 not in pages_that(learner, *pages)


def test_a_documents_own_count_beside_that_of_the_fax():
    pages = f"{LETTER}\nPage 1 of 2", "(continued)\nNothing further.\nPage 2 of 2", f"{PROSE}\nDocument ID: 5562043"
    stamped = (f"Page {at} of 3\n{page}" for at, page in enumerate(pages, 1))
    assert pages_that(PageClassifier(STARTS), *stamped) == [1, 3]


@pytest.fixture
def split(tmp_path, capsys):
    def run(table, *files):
        (tmp_path / "known.csv").write_text(table)
        status = main(["split", "--jobs", "1", "--train", str(tmp_path / "known.csv"), *map(str, files)])
        printed = capsys.readouterr()
        return status, [json.loads(line) for line in printed.out.splitlines()], printed.err

    return run


def test_split_reads_a_fax_and_reports_a_bad_file(split, tmp_path):
    chance, texts = random.Random(0), (COVER_SHEET, LETTER, "", ENDING, LAB.format("Ada Quist", 4471902))
    save_fax(fax := tmp_path / "fax.tif", [drawn(text, chance, fine=True) for text in texts])
    status, (good, bad), _ = split("File;First pages\nfax.tif;1, 2, 5\n", fax, tmp_path / "missing.tif")
    assert (good["first_pages"], good["cover_pages"], good["blank_pages"]) == ([1, 2, 5], [1], [3])
    assert (status, sorted(bad)) == (1, ["error", "file"])


@pytest.mark.parametrize(("pages", "message"), [("0", "count from 1"), ("2-4", "count from 1"), ("3", "no page 3")])
def test_split_names_a_mistake_in_the_table(split, tmp_path, pages, message):
    (tmp_path / "note.txt").write_text(LETTER)
    status, lines, error = split(f"file,first_pages\nnote.txt,{pages}\n", tmp_path / "note.txt")
    assert (bool(status), lines, message in error) == (True, [], True)
