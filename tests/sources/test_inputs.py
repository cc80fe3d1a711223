import argparse
import gzip
import io
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from pathlib import Path

import numpy
import pandas
import polars
import pydantic
import pytest

from rlmc import Refused
from rlmc.cli import inputs
from rlmc.inputs import as_source, bind, load


def column(table, name="text"):
    return [row[name] for row in table.read()]


def command_line(*words):
    parser = argparse.ArgumentParser()
    inputs.declare(parser)
    return inputs.read(parser.parse_args(words))


@pytest.fixture
def folder(save):
    for name in "d/b.txt", "d/a/z.md", "d/a.txt", "d/.git/config":
        save(name, f"in {name}")
    save("d/empty.txt", "\n")
    save("d/picture.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    save("d/zeros", bytes(100))


def test_a_folder_is_read_in_path_order_and_says_what_it_skips(folder, caplog):
    os.symlink("..", "d/a/loop")
    os.symlink("gone", "d/dead")
    documents = load("d").documents()
    assert column(documents, "file") == ["d/a/z.md", "d/a.txt", "d/b.txt"]
    assert column(documents) == ["in d/a/z.md", "in d/a.txt", "in d/b.txt"]
    for told in "1 binary file", "1 picture", "1 hidden item", "1 dead link":
        assert told in caplog.text


def test_globs_lists_and_paths(folder, save):
    assert column(load("d/*.txt").lines(), "file") == ["d/a.txt", "d/b.txt"]
    assert load("d/**").lines().count == 3
    assert column(load(["d/b.txt", Path("d/a")]).lines(), "file") == ["d/b.txt", "d/a/z.md"]
    assert as_source(Path("d").glob("*.txt")).text() == "in d/a.txt\nin d/b.txt"
    assert as_source(Path(save("[1].txt", "one"))).text() == "one"
    assert as_source("d/a.txt").text() == "d/a.txt"


def test_a_source_outlives_the_working_folder_and_pickles(folder):
    source = load("d")
    source.lines()
    os.chdir("d")
    assert pickle.loads(pickle.dumps(source)).lines().count == 3


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("d/b.tx", {}, "Did you mean d/b.txt"),
        ("d/*.csv", {}, "No file matches"),
        ("", {}, "empty"),
        ("a\0/b", {}, "no file"),
        (7, {}, "takes paths"),
        ("d", {"format": "cvs"}, "Did you mean 'csv'"),
        ("d", {"encoding": "rot13"}, "no encoding"),
        ("d", {"delimiter": "::"}, "one character"),
        ("d", {"header": -1}, "line number"),
        ("d", {"decimal": ";"}, "decimal mark"),
    ],
)
def test_a_bad_path_or_option_is_refused_at_once(folder, path, options, message):
    with pytest.raises(Refused, match=message):
        load(path, **options)


@pytest.mark.parametrize("content", [b"a;b\n1;x\n", gzip.compress(b'{"a": 1, "b": "x"}', mtime=0)])
def test_standard_input_can_be_read_again_and_leaves_nothing(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    source = load("-")
    assert list(source.rows().read()) == list(source.rows().read()) == [{"a": 1, "b": "x"}]
    copy = source.files[0].path
    del source
    assert not copy.exists()


@pytest.mark.parametrize("value", ["", " \n", [], iter(()), pandas.DataFrame()], ids=range(5))
def test_empty_input_has_no_rows(value):
    source = as_source(value)
    views = source.lines(), source.documents(), source.rows(), source.chunks(10, 0, "x")
    assert [list(view.read()) for view in views] == [[]] * 4


@pytest.mark.parametrize("collect", [list, tuple, iter, pandas.Series, numpy.array])
def test_strings_follow_one_another(collect):
    source = as_source(collect(["one", "two\nthree", "four"]))
    assert column(source.documents()) == column(source.rows()) == ["one", "two\nthree", "four"]
    assert column(source.lines(), "line") == [1, 2, 3, 4]
    assert all(source.text().startswith(r["text"], r["offset"]) for r in source.lines().read())


def test_text_is_always_valid_unicode():
    assert as_source("a\ud800").text() == "a\ufffd"
    assert list(as_source([{"\udc00": ["\ud83d\ude00"]}]).rows().read()) == [{"\ufffd": ["😀"]}]


def test_models_and_dataclasses_become_plain_rows():
    class Size(Enum):
        BIG = "big"

    @dataclass
    class Box:
        size: Size

    class Order(pydantic.BaseModel):
        id: int
        box: Box

    source = as_source([Order(id=1, box=Box(Size.BIG)), {"id": numpy.int64(2)}])
    assert list(source.rows().read()) == [{"id": 1, "box": {"size": "big"}}, {"id": 2, "box": None}]
    assert source.rows().schema["id"] is int
    assert column(source.lines())[0] == '{"id":1,"box":{"size":"big"}}'
    assert (source.kind, source.describe()) == ("table", "2 rows with the columns id, box")


@pytest.mark.parametrize("library", [pandas, polars])
def test_a_dataframe_gives_none_for_what_is_missing(library):
    noon = datetime(2024, 1, 2, 12)
    frame = library.DataFrame(
        {"id": [2**62 + 1, 2], "x": [0.5, float("nan")], "at": [noon, None], "s": ["a", None]}
    )
    table = as_source(frame).rows()
    assert table.schema == {"id": int, "x": float, "at": datetime, "s": str}
    assert list(table.read()) == [
        {"id": 2**62 + 1, "x": 0.5, "at": noon, "s": "a"},
        {"id": 2, "x": None, "at": None, "s": None},
    ]


def test_a_named_index_is_a_column():
    frame = pandas.DataFrame({"k": ["a", "a"], "n": [1, 2]}).groupby("k").sum()
    assert list(as_source(frame).rows().read()) == [{"k": "a", "n": 3}]


def test_a_value_that_holds_itself_is_refused():
    row = {}
    row["self"] = row
    with pytest.raises(Refused, match="100 levels"):
        as_source([row]).rows()


def test_a_mapping_names_its_inputs():
    assert list(bind("text")) == [""]
    assert bind({"a": "text", "b": ["x"]})["b"].text() == "x"
    for value in 7, None, b"bytes", {"nested": "x"}:
        with pytest.raises(Refused, match=r"Input 'a': .* cannot be an input"):
            bind({"a": value})


def test_inputs_on_the_command_line(folder, save):
    assert command_line("d/a.txt", "d/b.txt")[""].lines().count == 2
    named = command_line("x=d/a.txt", "y=d/*.txt", "x=d/a")
    assert {name: source.lines().count for name, source in named.items()} == {"x": 2, "y": 2}
    save("year=2024", "1\t2")
    table = command_line("year=2024", "--delimiter", "tab", "--header", "0")[""].rows()
    assert list(table.read()) == [{"column_1": 1, "column_2": 2}]
    with pytest.raises(Refused, match="has no name"):
        command_line("x=d/a.txt", "d/b.txt")
    with pytest.raises(Refused, match="only once"):
        command_line("x=-", "y=-")


def test_importing_the_readers_loads_no_heavy_library():
    heavy = {"bs4", "dspy", "numpy", "pandas", "pyarrow", "pydantic", "pypdf", "tiktoken"}
    script = "import sys, rlmc.inputs, rlmc.sinks; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "rlmc.inputs" in loaded and not heavy & set(loaded)
