import json
import os
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlmc import Refused, load
from rlmc.sinks import open_outputs, workbook

pytestmark = pytest.mark.usefixtures("save")


def write(**outputs):
    schemas = {name: dict.fromkeys(rows[0], object) for name, rows in outputs.items()}
    with open_outputs(Path("a.xlsx"), schemas) as sheets:
        for name, rows in outputs.items():
            sheets[name].write(rows)
    return openpyxl.load_workbook("a.xlsx")


def read(**options):
    return list(load("a.xlsx", **options).rows().read())


def test_cells_have_real_types_and_text_stays_text():
    same = [2, 0.1 + 0.2, True, datetime(2024, 3, 1, 9, 30), time(9, 30)]
    texts = ["08123", "12", "=1+1", "{=A1}", "http://127.0.0.1/", "#N/A", "<r><t>x</t></r>"]
    changed = {
        date(2024, 3, 1): datetime(2024, 3, 1),
        Decimal("1.10"): 1.1,
        2**60: str(2**60),
        Decimal("0.12345678901234567891"): "0.12345678901234567891",
        float("inf"): "Infinity",
        date(1851, 10, 18): "1851-10-18",
        datetime(2024, 3, 1, tzinfo=UTC): "2024-03-01T00:00:00Z",
        ("a", 1): '["a",1]',
    }
    sheet = write(rows=[{f"c{n}": v for n, v in enumerate([*texts, *same, *changed])}]).active
    assert [cell.value for cell in sheet[2]] == [*texts, *same, *changed.values()]
    assert {(cell.data_type, cell.hyperlink) for cell in sheet[2][: len(texts)]} == {("s", None)}


def test_the_header_stays_in_view_and_columns_fit():
    sheet = write(rows=[{"n": 1, "name": "x" * 30, "essay": "word " * 100}]).active
    widths = [sheet.column_dimensions[letter].width for letter in "ABC"]
    assert widths == pytest.approx([8, 32, 60], abs=1)
    assert sheet.freeze_panes == "A2" and sheet["A1"].font.b and sheet["C2"].alignment.wrap_text


def test_what_would_be_ambiguous_in_another_workbook_reads_back():
    rows = [
        {"2024": "2024", "id ": "12", "x": 1.5, "at": datetime(2024, 3, 1), "on": date(2024, 3, 1)},
        {"2024": "Total", "id ": "7", "x": 2, "at": datetime(2024, 3, 1, 9), "on": None},
    ]
    write(rows=rows)
    assert repr(read()) == repr(rows)


@settings(max_examples=40)
@given(st.lists(st.text("ab <>&\"'=_x0D\0\1\t\r\n\uffff😀", min_size=1), min_size=1, max_size=9))
def test_any_text_reads_back(texts):
    rows = [{"text": text} for text in [*texts, "_x000D_", "<r>_x000D_\1&</r>"]]
    write(rows=rows)
    assert read() == rows


def test_a_sheet_that_was_given_a_title_is_read_like_any_other():
    book = write(rows=[{"a": "x", "b": 1}, {"a": "y", "b": 2}])
    book.active.insert_rows(1, 2)
    book.active["A1"] = "Checked in March"
    book.save("a.xlsx")
    assert read() == [{"a": "x", "b": 1}, {"a": "y", "b": 2}]


@pytest.mark.parametrize("letter", ["x", " ", "😀"])
def test_text_too_long_for_a_cell_goes_on_in_the_next(caplog, letter):
    rows = [{"text": letter * 70_000 + "12", "n": 1}, {"text": "short", "n": 2}]
    sheet = write(rows=rows).active
    assert [cell.value for cell in sheet[1]][:2] == ["text", "text (cont. 2)"]
    assert max(len(str(cell.value).encode("utf-16-le")) for cell in sheet[2]) <= 2 * 32_767
    assert read() == rows and "32,767 characters" in caplog.text


def test_rows_past_a_sheets_limit_go_on_in_the_next(monkeypatch, caplog):
    monkeypatch.setattr(workbook, "MAX_ROWS", 2)
    rows = [{"n": n} for n in range(5)]
    book = write(many=rows, few=rows[:2])
    assert book.sheetnames == ["many", "many (cont. 2)", "many (cont. 3)", "few"]
    assert (read(sheet="many"), read(sheet="few")) == (rows, rows[:2])
    assert "many (cont. 3)" in caplog.text
    write(rows=rows)
    assert read() == rows


def test_outputs_get_names_that_excel_accepts():
    names = ["a/b", "A/B", "x" * 40, "x" * 41]
    book = write(**{name: [{"n": 1}] for name in names})
    assert book.sheetnames == ["a_b", "A_B_2", "x" * 31, "x" * 29 + "_2"]


def test_too_many_columns_are_refused_on_entry():
    with pytest.raises(Refused, match="16,384"):
        open_outputs(Path("a.xlsx"), {"": dict.fromkeys(map(str, range(20_000)))}).__enter__()
    assert not os.listdir()


def test_the_command_writes_a_sheet_for_each_output_and_notes_a_limit(save, command):
    body = "return {'all': P.rows(), 'count': P.rows().count()}"
    save("p.py", f"import rlmc\n@rlmc.program\ndef p(P):\n    {body}\n")
    save("in.jsonl", json.dumps({"id": 10**16}))
    status, out, _ = command("run", "p.py", "in.jsonl", "--out", "a.xlsx", "--json")
    assert status == 0 and "15 digits" in json.loads(out)["notes"][0]
    assert (read(sheet="all"), read(sheet="count")) == ([{"id": str(10**16)}], [{"count": 1}])
