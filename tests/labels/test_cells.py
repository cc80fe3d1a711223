"""Corrections find their rows in a sheet as a spreadsheet program saves it."""

import csv
from datetime import date, datetime

import pytest
import xlsxwriter

import rlmc
from rlmc.testing import fake_model

LONG = "word\r\n" * 8000


def write_csv(rows, delimiter=";"):
    with open("fix.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return "fix.csv"


def corrected(values, table, output=bool, answer=False):
    def program(P):
        return P.rows().map_llm("Judge {value}", label=output)

    model, rows = fake_model({"Judge": answer}), [{"value": value} for value in values]
    result = rlmc.run(program, rows, model=model, corrections=table)
    return [row["label"] for row in result.value], list(result.notes)


@pytest.fixture(autouse=True)
def in_a_new_folder(save):
    pass


@pytest.mark.parametrize(
    ("value", "cell", "other"),
    [
        ("=1+1", "'=1+1", "1+1"),
        ("- item", "- item", "item"),
        ("'=quoted", "'=quoted", "quoted"),
        ("'tis", "'tis", "tis"),
        ("  two\nlines ", "two\r\nlines", "twolines"),
        ("cafe\u0301", "café", "cafe"),
        ("Hello", "Hello", "hello"),
        (True, "TRUE", False),
        (False, "FALSCH", True),
        (True, "1", False),
        ("true", "TRUE", "yes"),
        ("007", "7", "70"),
        ("007", "007", "7"),
        ("1.10", "1.10", "1.1"),
        ("1.50", "1,5", "15"),
        (1234.5, "1.234,50", 1.2345),
        (5.0, "5", 5.5),
        (1 / 3, "0,333333333", 0.33),
        (12345678901234567, "12345678901234567", 12345678901234568),
        (12345678901234567, "1,23456789012346E+16", 22345678901234567),
        (date(2024, 1, 5), "05.01.2024", date(2024, 5, 1)),
        (date(2024, 1, 25), "1/25/24", date(1924, 1, 25)),
        (datetime(2024, 1, 25, 14, 30, 9), "1/25/2024 2:30 PM", datetime(2024, 1, 25, 2, 30, 9)),
        (date(2024, 1, 5), "5-Jan-24", date(2024, 5, 1)),
        ("01/02/2024", "1/2/2024", "02/01/2024"),
        (["a", 1], '["a",1]', ["a"]),
        pytest.param(LONG, LONG[:32_767], f"a {LONG}", id="cut"),
    ],
)
def test_a_cell_matches_the_value_that_it_was_and_no_other(value, cell, other):
    table = write_csv([["value", "label"], [cell, "TRUE"]])
    assert corrected([value, other], table) == ([True, False], [])


def test_a_column_tells_the_order_of_its_dates():
    days = [date(2024, 1, 2), date(2024, 2, 1), date(2024, 1, 25)]
    rows = [["value", "label"], ["1/2/2024", "yes"], ["1/25/2024", "yes"]]
    assert corrected(days, write_csv(rows)) == ([True, False, True], [])
    labels, [note] = corrected(days, write_csv(rows[:2]))
    assert labels == [False] * 3
    assert note.startswith("1 of 1 correction matched no row")


def test_a_cell_that_stands_for_two_inputs_is_noted():
    labels, [note] = corrected(["7", "007"], write_csv([["value", "label"], ["7", "yes"]]))
    assert labels == [True, True]
    assert "several different inputs" in note


@pytest.mark.parametrize(
    ("output", "cell", "label"),
    [
        (float, "1,5", 1.5),
        (int, "12", 12),
        (str, "1.50", "1.50"),
        (str, "'=sum", "=sum"),
        (date, "25.01.2024", date(2024, 1, 25)),
        (bool, "WAHR", True),
        (list[str], '["a", "b"]', ["a", "b"]),
        (rlmc.Labels(["+1", "-1 star"]), "'-1 Star", "-1 star"),
        (rlmc.Labels(["007", "008"]), "7", "007"),
    ],
)
def test_a_retyped_label(output, cell, label):
    assert corrected(["a"], write_csv([["value", "label"], ["a", cell]]), output)[0] == [label]


def test_an_ambiguous_label_is_refused():
    with pytest.raises(rlmc.Refused, match=r"line 2.*could mean 2024-02-01.* or 2024-01-02"):
        corrected(["a"], write_csv([["value", "label"], ["a", "1/2/2024"]]), date)


def test_a_workbook_with_typed_cells_below_a_title():
    with xlsxwriter.Workbook("fix.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        page = book.add_worksheet()
        page.write(0, 0, "Checked in March")
        rows = [["value", "label", "remark"], [7, True, "sure"], [date(2024, 1, 2), "yes"]]
        for number, row in enumerate([*rows, ["owl", "perhaps"]], 2):
            page.write_row(number, 0, row)
    with pytest.raises(rlmc.Refused, match=r"fix.xlsx, line 6: label cannot be 'perhaps'"):
        corrected(["a"], "fix.xlsx")
    with xlsxwriter.Workbook("fix.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        page = book.add_worksheet()
        for number, row in enumerate(rows):
            page.write_row(number, 0, row)
    assert corrected(["007", "2024-01-02", "2024-02-01"], "fix.xlsx")[0] == [True, True, False]
