import argparse
import sys
from datetime import date, datetime
from decimal import Decimal
from pkgutil import resolve_name

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from rlmc import Refused
from rlmc.cli.inputs import declare_options
from rlmc.inputs import load
from rlmc.sources.registry import FORMATS
from tests.sources.office import pdf

pytestmark = pytest.mark.usefixtures("save")


def texts(source):
    return [row["text"] for row in source.lines().read()]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def test_a_sheet_keeps_its_types():
    sheet = [
        [],
        [None, "Orders in March"],
        [None, "id", "zip", "sum", "paid", "day", "at", "mixed", "list"],
        [None, 1, "08123", 1.234, True, date(2024, 3, 1), datetime(2024, 3, 1), 7, "1,5"],
        [None, 2, "10115", 2, False, None, datetime(2024, 3, 1, 9, 30), date(2024, 1, 2), "2,5"],
    ]
    table = load(workbook(Orders=sheet)).rows()
    assert list(table.schema.values()) == [int, str, float, bool, date, datetime, str, str]
    assert [list(row.values()) for row in table.read()] == [
        [1, "08123", 1.234, True, date(2024, 3, 1), datetime(2024, 3, 1), "7", "1,5"],
        [2, "10115", 2.0, False, None, datetime(2024, 3, 1, 9, 30), "2024-01-02", "2,5"],
    ]
    first = next(load("a.xlsx", header=3, decimal=",").rows().read())
    assert (first["sum"], first["list"]) == (1.234, 1.5)


def test_sheets_are_chosen_by_name_or_number(caplog):
    workbook(A=[["x", "y"], [1, 2]], B=[["x", "y"], [3, 4]], Empty=[])
    with pytest.raises(Refused, match=r"A, B.*--sheet"):
        load("a.xlsx").rows()
    with pytest.raises(Refused, match="no sheet 'C'"):
        load("a.xlsx", sheet="C").rows()
    for sheet in "B", 2, "2":
        assert list(load("a.xlsx", sheet=sheet).rows().read()) == [{"x": 3, "y": 4}]
    assert load("a.xlsx", sheet="Empty").rows().count == 0
    assert texts(load("a.xlsx")) == ["# A", "x\ty", "1\t2", "# B", "x\ty", "3\t4"]
    assert load(workbook(About=[["Read me"]], A=[["x", "y"], [1, 2]])).rows().count == 1
    assert "--sheet About" in caplog.text


def test_text_exported_under_a_workbook_suffix(save):
    for content in "a\tb\n1\tx\n", "<table><tr><th>a<th>b<tr><td>1<td>x</table>":
        assert list(load(save("a.xls", content)).rows().read()) == [{"a": 1, "b": "x"}]


def test_parquet():
    rows = [
        {"id": 2**62 + 1, "sum": Decimal("1.10"), "day": date(2024, 1, 2), "tags": ["é"]},
        {"id": None, "sum": None, "day": None, "tags": []},
    ]
    table = pyarrow.Table.from_pylist(rows)
    pyarrow.parquet.write_table(table, "export")
    assert list(load("export").rows().read()) == rows
    assert load("export").rows().schema == {
        "id": int,
        "sum": Decimal,
        "day": date,
        "tags": list[str],
    }
    assert '"day":"2024-01-02","tags":["é"]' in texts(load("export"))[0]
    pyarrow.parquet.write_table(table.slice(0, 0), "empty.parquet")
    assert list(load("empty.parquet").rows().schema) == list(rows[0])


def test_pdf(caplog):
    assert texts(load(pdf("a.pdf", "One", "", "Three"))) == ["One", "Three"]
    assert caplog.text.count("1 page of 3, from page 2") == 1
    with pytest.raises(Refused, match="OCR"):
        load(pdf("scan.pdf", "")).lines()
    assert texts(load("*.pdf")) == ["One", "Three"]
    assert "scan.pdf: 1 page of 1" in caplog.text
    with pytest.raises(Refused, match="password"):
        load(pdf("locked.pdf", "One", password="word")).lines()


@pytest.mark.parametrize("name", ["a.pdf", "a.xlsx", "a.parquet"])
def test_a_damaged_file_is_refused(save, name):
    with pytest.raises(Refused, match=f"Cannot read {name}"):
        load(save(name, b"\0\1\2\xff" * 100)).lines()


@pytest.mark.parametrize(
    ("extra", "module"), [("pdf", "pypdf"), ("xlsx", "python_calamine"), ("parquet", "pyarrow")]
)
def test_a_missing_library_names_its_extra(save, monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(Refused, match=rf"pip install '\.\[{extra}\]'"):
        load(save(f"a.{extra}", b"\0\1\2\xff")).lines()


def test_a_page_is_read_as_its_reader_sees_it(save):
    page = """<!DOCTYPE html><meta charset="windows-1251"><title>Меню</title>
    <style>p {}</style><script>run()</script><!-- note --><nav>Home</nav><nav>Shop</nav>
    <h2>Fish &amp; chips</h2><p>Served <b>hot</b>,
    <a href="/x">all_day</a>.<ul><li>One<li>Two</ul>"""
    assert texts(load(save("a.html", page, "cp1251"))) == [
        *("Меню", "Home", "Shop", "## Fish & chips"),
        *("Served hot, all_day.", "- One", "- Two"),
    ]
    assert texts(load("a.html", format="text"))[0].startswith("<!DOCTYPE")


def test_a_table_that_lays_out_a_page_is_not_shown_as_one(save):
    page = "<table><tr><td><table><tr><td><h2>News</h2><p>One<td>Two</table></table>"
    assert texts(load(save("a.html", page))) == ["## News", "One", "Two"]
    assert texts(load(save("b.html", "<table><tr><td colspan=²>Cell</table>"))) == ["Cell"]


def test_deeply_nested_tags_lose_no_text(save):
    page = "".join(f"<div><span>w{n} " for n in range(3000))
    assert load(save("a.html", page)).text().split() == [f"w{n}" for n in range(3000)]


def test_tables_in_pages_and_markdown(save):
    spans = "<table><tr><th>k<th>n<tr><td rowspan=2>a<br>b<td>1<tr><td>2</table>"
    assert list(load(save("a.html", spans)).rows().read()) == [
        {"k": "a b", "n": 1},
        {"k": "a b", "n": 2},
    ]
    notes = "# Notes\n\n| a | b |\n|---|---|\n| **x** \\| <y> | 08 |\n\n| c |\n|---|\n| 1 |\n"
    with pytest.raises(Refused, match=r"2 tables.*--sheet"):
        load(save("a.md", notes)).rows()
    assert list(load("a.md", sheet=1).rows().read()) == [{"a": "x | <y>", "b": "08"}]
    assert load("a.md").text() == notes


def test_markup_never_joins_two_numbers_into_one(save):
    cells = {
        "10<sup>3</sup>": "10^3",
        "1<sup>st</sup>": "1st",
        "<div>12</div>5": "12 5",
        "<s>10</s>8": "10 8",
        '<span style="display: none">007</span>7': "7",
        "<span hidden>1</span>2": "2",
    }
    page = "<table><tr><th>k<th>n" + "".join(f"<tr><td>x<td>{cell}" for cell in cells)
    assert [row["n"] for row in load(save("a.html", page)).rows().read()] == list(cells.values())
    assert texts(load(save("b.html", "<p>About 10<sup>6</sup> cells"))) == ["About 10^6 cells"]


def test_a_markdown_row_with_too_many_cells_is_refused(save):
    good, bad = "a | b\n--|--\nx | y \\| z\n\n", "> | a | b |\n> |--|--|\n> | x | `y | z` |\n"
    assert list(load(save("a.md", good + bad), sheet=1).rows().read()) == [{"a": "x", "b": "y | z"}]
    for sheet in 2, "02":
        with pytest.raises(Refused, match="line 7 has more cells"):
            load("a.md", sheet=sheet).rows()
    assert load(save("b.md", bad.replace("y | z", "y"))).rows().count == 1


def test_a_cell_spans_only_the_rows_of_its_group(save):
    page = """<table><thead><tr><th rowspan=2>k<th>n</thead>
    <tbody><tr><td rowspan=0>x<td>1<tr><td>2</tbody><tbody><tr><td>y<td>3</tbody></table>"""
    found = load(save("a.html", page)).rows().read()
    assert [(row["k"], row["n"]) for row in found] == [("x", 1), ("x", 2), ("y", 3)]


def test_a_table_around_the_one_that_is_read_is_mentioned(save, caplog):
    page = "<table><tr><td>Menu<td><table><tr><th>k<th>n<tr><td>x<td>1</table></table>"
    assert list(load(save("a.html", page)).rows().read()) == [{"k": "x", "n": 1}]
    assert "inside another" in caplog.text


def test_a_workbooks_long_ids_stay_whole_numbers(save):
    book = openpyxl.Workbook()
    for row in ["id"], [1234567890123456]:
        book.active.append(row)
    book.save("a.xlsx")
    assert repr(list(load("a.xlsx").rows().read())) == "[{'id': 1234567890123456}]"


@pytest.mark.parametrize(("far", "column"), [("XFD2000", 16384), ("XFD1048576", 16384)])
def test_a_stray_cell_costs_nothing(far, column):
    row = [1, 1.5, "08\r1", True, date(2024, 3, 1), datetime(2024, 3, 1, 9, 30), "#N/A"]
    near = load(workbook(A=[list("abcdefg"), row])).rows()
    (expected,), name = near.read(), f"column_{column}"
    book = openpyxl.load_workbook("a.xlsx")
    book.active[far] = "stray"
    book.save("b.xlsx")
    table = load("b.xlsx").rows()
    assert table.schema == {**near.schema, name: str}
    assert list(table.read()) == [
        {**expected, name: None},
        {**dict.fromkeys(expected), name: "stray"},
    ]
    assert len(load("b.xlsx").text()) < 200


def test_a_sheet_of_scattered_cells_is_refused(monkeypatch):
    monkeypatch.setattr("rlmc.sources.formats.sparse._LARGEST", 1000)
    book = openpyxl.Workbook()
    for at in range(1, 60):
        book.active.cell(at * 100, at * 10, "x")
    book.save("a.xlsx")
    with pytest.raises(Refused, match="stray cells"):
        load("a.xlsx").rows()


@pytest.mark.parametrize("name", ["a.csv", "a.html", "a.xlsx"])
@pytest.mark.parametrize("number", [10**15, 10**22, 10**5000], ids=range(3))
def test_a_huge_number_in_an_option_is_refused(save, name, number):
    save("a.csv", "a,b\n1,2\n")
    save("a.html", "<table><tr><th>a<tr><td>1</table>")
    workbook(A=[["a"], [1]])
    with pytest.raises(Refused, match="header"):
        load(name, header=number).rows()
    for sheet in () if name == "a.csv" else (number, "9" * 5000):
        with pytest.raises(Refused, match="sheet"):
            load(name, sheet=sheet).rows()


def test_the_command_line_offers_every_format():
    parser = argparse.ArgumentParser()
    declare_options(parser)
    assert [parser.parse_args(["--format", name]).format for name in FORMATS] == list(FORMATS)


def test_every_format_names_functions_that_exist():
    for format in FORMATS.values():
        names = list(filter(None, [format.table, format.text]))
        assert names and all(callable(resolve_name(f"rlmc.sources.formats.{n}")) for n in names)
