import csv
import json
import math
import os
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path

import numpy
import pyarrow.parquet
import pydantic
import pytest

import rlmc
from rlmc import Refused
from rlmc.inputs import as_source, load
from rlmc.ir.values import encode, jsonable
from rlmc.sinks import open_writer

pytestmark = pytest.mark.usefixtures("save")
SUFFIXES = ["jsonl", "json", "csv", "parquet", "xlsx"]


def write(name, *batches, schema=None):
    with open_writer(name, schema or dict.fromkeys(batches[0][0], object)) as writer:
        for rows in batches:
            writer.write(rows)
    return name


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_rows_come_back_as_they_were_written(suffix):
    rows = [{"n": n, "text": f'é, "{n}"\r\n\u2028', "x": None if n else -0.5} for n in range(5)]
    assert list(load(write(f"a.{suffix}", rows[:1], [], rows[1:])).rows().read()) == rows
    assert os.listdir() == [f"a.{suffix}"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_rows_still_make_a_valid_file(suffix):
    table = load(write(f"a.{suffix}", schema={"n": int, "tags": list[str]})).rows()
    assert table.count == 0
    assert list(table.schema) == ([] if "json" in suffix else ["n", "tags"])


def test_rich_values():
    class Size(Enum):
        BIG = "big"

    class Box(pydantic.BaseModel):
        size: Size
        day: date

    box = Box(size=Size.BIG, day=date(2024, 1, 2))
    row = {"boxes": [box], "id": 10**30, "nan": float("nan"), "inf": float("inf")}
    boxes = [{"size": "big", "day": "2024-01-02"}]
    line = Path(write("a.jsonl", [row])).read_text()
    assert json.loads(line) == {"boxes": boxes, "id": 10**30, "nan": None, "inf": "Infinity"}
    with open(write("a.csv", [row]), newline="") as file:
        assert list(csv.reader(file))[1] == [
            json.dumps(boxes, separators=",:"),
            str(10**30),
            "",
            "inf",
        ]
    assert pyarrow.parquet.read_table(write("a.parquet", [row])).to_pylist() == [
        {**row, "boxes": [{"size": "big", "day": box.day}], "id": str(10**30), "nan": None}
    ]


def test_prompts_and_files_spell_whatever_a_reader_yields_alike():
    deep = json.loads("[" * 98 + "]" * 98)
    values = [
        b"\xff\0",
        Decimal("1.10"),
        numpy.float32("nan"),
        -math.inf,
        timedelta(1),
        10**30,
        deep,
    ]
    (row,) = as_source([{"v": values}]).rows().read()
    expected = {"v": ["_wA=", "1.10", None, "-Infinity", "P1D", 10**30, deep]}
    assert jsonable(row) == json.loads(encode(row)) == expected
    assert json.loads(Path(write("a.jsonl", [row])).read_text()) == expected


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        ([None, 1, 2.5], [None, 1.0, 2.5]),
        ([[], ["a"]], [[], ["a"]]),
        ([1, 2**70], ["1", str(2**70)]),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
        ([1, "a", {"b": 2}], ["1", "a", '{"b":2}']),
        ([date(2024, 1, 2), datetime(2024, 1, 2, 9)], ["2024-01-02", "2024-01-02T09:00:00"]),
        ([{}], ["{}"]),
    ],
)
@pytest.mark.parametrize("copies", [1, 300])
def test_a_parquet_column_holds_all_its_values(values, stored, copies):
    batches = [[{"v": value}] * copies for value in values]
    found = pyarrow.parquet.read_table(write("a.parquet", *batches))["v"].to_pylist()
    assert found[::copies] == stored


@pytest.mark.parametrize(
    "values",
    [
        [[date(2024, 1, 2)], [datetime(2024, 1, 2, 5)]],
        [{"at": datetime(2024, 1, 2, tzinfo=UTC)}, {"at": datetime(2024, 1, 2)}],
        [{"a": 1.5}, {"a": True}],
    ],
)
def test_parquet_changes_no_nested_value(values, caplog):
    file = write("a.parquet", [{"v": value} for value in values])
    assert pyarrow.parquet.read_table(file)["v"].to_pylist() == list(map(encode, values))
    assert "Written as text" in caplog.text


def test_a_formula_stays_text():
    formulas = ["=1+1", "+A1", "-1+A1", "@SUM(A1)", "\t=1", " =1"]
    rows = [{"=h": value} for value in [*formulas, -5, "-5", "a=b"]]
    with open(write("a.csv", rows), newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=h", *(f"'{formula}" for formula in formulas), "-5", "-5", "a=b"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xls", "must end in"), ("none/a.csv", "no folder"), ("folder.csv", "is a folder")],
)
def test_a_bad_path_is_refused_on_entry(name, message):
    os.mkdir("folder.csv")
    with pytest.raises(Refused, match=message):
        open_writer(name, {}).__enter__()


def test_a_missing_extra_is_refused_on_entry(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(Refused, match="extra 'parquet'"):
        open_writer("a.parquet", {}).__enter__()
    assert not os.listdir()


def test_the_old_file_stays_until_a_clean_exit(save):
    old = Path(save("a.jsonl", "old"))
    with pytest.raises(KeyboardInterrupt), open_writer(old, {"n": int}) as writer:
        writer.write([{"n": 1}])
        raise KeyboardInterrupt
    with open_writer(old, {"n": int}) as writer:
        writer.write([{"n": 2}])
        writer.path = Path("a.partial.jsonl")
    found = {path.name: path.read_text() for path in Path().iterdir()}
    assert found == {"a.jsonl": "old", "a.partial.jsonl": '{"n":2}\n'}


def test_a_link_and_a_private_mode_are_kept(save):
    os.chmod(save("real.csv", "old"), 0o600)
    os.symlink("real.csv", "link.csv")
    write("link.csv", [{"n": 1}])
    assert Path("link.csv").is_symlink() and Path("real.csv").read_text() == "n\n1\n"
    assert os.stat("real.csv").st_mode & 0o777 == 0o600


FULL = """
import os, resource, sys
from rlmc import Error
from rlmc.sinks import open_writer
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
try:
    with open_writer(sys.argv[1], {"text": str}) as writer:
        writer.write([{"text": os.urandom(50).hex()} for _ in range(1000)])
except Error as error:
    print(error)
"""


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "xlsx"])
def test_running_out_of_room_leaves_the_old_file(save, suffix):
    name = save(f"a.{suffix}", "old")
    environment = {**os.environ, "PYTHONPATH": str(Path(rlmc.__file__).parents[1])}
    told = subprocess.check_output([sys.executable, "-Bc", FULL, name], text=True, env=environment)
    assert f"Cannot write {name}" in told and "unchanged" in told
    assert os.listdir() == [name] and Path(name).read_text() == "old"
