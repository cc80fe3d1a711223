import json
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlmc import Refused
from rlmc.inputs import as_source, load
from rlmc.sources import file, limits

ROWS = [{"id": 12345678901234567890123, "tags": ["a"]}, {"id": 2, "tags": []}]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.json", json.dumps({"data": ROWS})),
        ("a.json", json.dumps({"page": 1, "data": ROWS, "errors": []})),
        ("a.json", LINES),
        ("a.jsonl", LINES.replace("\n", "\r\n\r\n")),
        ("a.jsonl", json.dumps(ROWS)),
        ("a.jsonl", "".join(json.dumps(row, indent=2) for row in ROWS)),
        ("a.ndjson", LINES.encode("utf-16")),
        ("export", LINES),
    ],
)
def test_rows_are_found_in_any_layout(save, name, content):
    table = load(save(name, content)).rows()
    assert (list(table.read()), table.count) == (ROWS, 2)
    assert table.schema == {"id": int, "tags": list[str]}


def test_the_schema_covers_every_row(save):
    rows = [{"n": 1, "mixed": 1}] * 1000 + [{"late": {"a": 1}, "n": 0.5, "mixed": "x"}]
    table = load(save("a.json", json.dumps(rows))).rows()
    assert table.schema == {"n": float, "mixed": Any, "late": dict[str, Any]}
    assert next(table.read()) == {"n": 1, "mixed": 1, "late": None}


def test_bare_values_missing_numbers_and_half_characters(save):
    assert list(load(save("a.json", r'["a \ud83d", "\ud83d\ude00"]')).rows().read()) == [
        {"text": "a \ufffd"},
        {"text": "😀"},
    ]
    assert list(load(save("b.json", "[1, NaN]")).rows().read()) == [{"value": 1}, {"value": None}]


def test_the_key_chooses_among_lists(save):
    save("a.json", '{"cats": [{"a": 1}], "dogs": [{"b": 2}], "names": ["x"]}')
    with pytest.raises(Refused, match=r"cats, dogs.*--key"):
        load("a.json").rows()
    with pytest.raises(Refused, match="Did you mean 'dogs'"):
        load("a.json", key="dog").rows()
    assert list(load("a.json", key="dogs").rows().read()) == [{"b": 2}]
    assert list(load("a.json", key="names").rows().read()) == [{"text": "x"}]
    assert list(load("a.json", format="jsonl").rows().schema) == ["cats", "dogs", "names"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n' * 20_000 + "{'a': 1}\n" + '{"a": 1}\n', "line 20001 is not valid JSON"),
        ('[{"a": 1},\n{"a": "cut', "line 2 is not valid JSON"),
        ('[{"a": 1}', "at the end"),
        ('[{"a": 1} {"a": 2}]', "Expecting ','"),
        ('[{"a": 1, "a": 2}]', "key 'a' twice"),
        ('{"data": [{"a": 1}], "data": [{"a": 2}]}', "key 'data' twice"),
        ('[{"a": ' + "[" * 150 + "]" * 150 + "}]", "100 levels"),
        ("[" * 100_000, "100 levels"),
        ("[" + "1" * 5000 + "]", "too many digits"),
        ('[{"a": "' + "x" * 900_000 + '"}]', "longer than 200,000"),
        ("1\n08123\n", "line 2 is not valid JSON"),
        ("2024-01-05\n", "line 1 is not valid JSON"),
    ],
    ids=range(12),
)
def test_bad_json_is_refused_with_its_place(save, monkeypatch, content, message):
    monkeypatch.setattr(limits, "MAX_ROW", 200_000)
    with pytest.raises(Refused, match=message):
        load(save("a.json", content)).rows()


def test_an_array_may_be_longer_than_a_row(save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW", 100_000)
    content = json.dumps({"result": "ok", "data": [{"n": n} for n in range(50_000)]})
    assert load(save("a.json", content)).rows().count == 50_000


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=30),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(VALUES, max_size=5), st.integers(1, 40), st.booleans())
def test_a_value_cut_by_a_block_is_read_whole(values, block, ascii):
    rows = [{"v": value} for value in values]
    text = json.dumps(rows, ensure_ascii=ascii)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file, "BLOCK", block + 2)
        assert list(as_source(text).rows().read()) == rows
