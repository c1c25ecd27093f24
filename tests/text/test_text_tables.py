import random

import pytest

from chartsift.text.tables import find_tables

HEADER = ["Test", "03/04/2024", "5 Feb 2024", "Units"]
FIRST_PAGE = "Results\n\n" + "\t".join(HEADER) + "\nSodium\t131\t140\tmmol/L\n\nPage 1 of 2\n\f\n"


def read(text):
    def cells(row):
        return row and [text[start:end] for start, end in row]

    return [(cells(table.header), [cells(row) for row in table.rows]) for table in find_tables(text)]


def test_empty_cells_keep_their_columns():
    text = "Seen today.\n\tLeft\tRight\r\nEffusion\t\t Present \r\nNodule\t-\t\r\n\n\tAn indented line\n\tand another"
    assert read(text) == [(["", "Left", "Right"], [["Effusion", "", "Present"], ["Nodule", "-", ""]])]


@pytest.mark.parametrize("row", ["Sodium\t131", "CRP\t<1", "Asthma\tX", "☐ Gout\t☒ Stroke", "Name:\tDoe"])
def test_values_are_no_header(row):
    assert read(f"{row}\nUrea\t9") == [(None, [row.split("\t"), ["Urea", "9"]])]


def test_a_table_keeps_its_header_on_the_next_page():
    second = "Name:\tDoe\nBorn:\t1950\n\nUrea\t\t9.2\tmmol/L"
    assert read(FIRST_PAGE + second)[-1] == (HEADER, [["Urea", "", "9.2", "mmol/L"]])


@pytest.mark.parametrize("between", ["A line of a letter.\n" * 12, "Another page\n\f\n"])
def test_a_later_table_takes_no_header(between):
    assert read(FIRST_PAGE + between + "Urea\t\t9.2\tmmol/L\nIron\t1\t2\tµmol/L")[-1][0] is None


def test_cells_are_the_text_between_tabs():
    rng = random.Random(1)
    for _ in range(500):
        text = "".join(rng.choices(["\t", "\t", "\n", "\r\n", "\f", " ", "a", "1", "😀"], k=40))
        lines = [[cell.strip() for cell in line.split("\t")] for line in text.splitlines()]
        for header, rows in read(text):
            assert all(row in lines and len(row) == len(header or rows[0]) for row in rows)
