"""A store's views give what the same text gives as a plain input."""

import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import rlmc
from rlmc.inputs import as_source, load
from rlmc.sources import views
from rlmc.sources.document import Document
from rlmc.store.grep import grep_rows, prefilter_for

TEXT = "".join(f"Line {n} of the log, é{n % 7}.\r\n" + "\n" * (n % 3) for n in range(15_000))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    with rlmc.Store(folder, embeddings=False) as store:
        store.add([{"id": "log", "text": TEXT, "host": "a"}, {"id": 2, "text": ""}])
    return load(folder)


@pytest.mark.parametrize(
    ("view", "arguments"),
    [
        ("lines", ()),
        ("grep", (r"\bÉ3", 2, True)),
        ("grep", (r"(?<=Line )(\d)\1{3} ", 0, False)),
        ("grep", ("^$", 1, False)),
        ("chunks", (2000, 10, None)),
    ],
)
def test_views_equal_those_of_the_plain_text(source, view, arguments):
    plain = getattr(as_source(TEXT), view)(*arguments)
    table = getattr(source, view)(*arguments)
    rows = list(table.read())
    assert rows == [{"id": "log", **row, "host": "a"} for row in plain.read()]
    assert list(rows[0]) == list(table.schema)


def test_documents_and_reading_by_id(source):
    assert [(row["id"], row["text"]) for row in source.rows().read()] == [("log", TEXT), (2, "")]
    assert source.documents().count == 2
    [row] = source.read("log", 400_000, 400_100).read()
    assert (row["text"], row["line"]) == (TEXT[400_000:400_100], TEXT[:400_000].count("\n") + 1)
    with pytest.raises(rlmc.Refused, match="no document with the id 'lag'"):
        source.read("lag", 0, None)


def test_a_plain_input_can_be_searched():
    [hit] = as_source(TEXT).search("14321?", 5).read()
    assert "Line 14321 " in hit["text"]
    assert TEXT[hit["offset"] :].startswith(hit["text"])
    assert list(as_source("").search("anything", 5).read()) == []


ATOMS = [*"aiksßé.^$ \ud800", r"\w", r"\W", r"\d", r"\s", r"\b", "[^a]", "[a-é]", r"\n", "(.)\\1"]
patterns = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.tuples(inner, inner).map("".join),
        st.tuples(inner, inner).map("(?:{0[0]}|{0[1]})".format),
        st.builds(
            str.format,
            st.sampled_from(
                ["(?:{})*", "(?:{})+?", "(?:{}){{2,20}}", "(?!{})", "(?>{})", "(?i:{})", "(?a:{})"]
            ),
            inner,
        ),
    ),
    max_leaves=5,
)
blocks = st.lists(st.sampled_from([*"aAiİıKſsßẞé٣1 \x1c\u2028\ud800\n", "\r\n", "\ra"])).map(
    "".join
)


@settings(max_examples=300)
@given(patterns, st.lists(blocks, max_size=4), st.integers(0, 2), st.booleans())
@example("i", ["İ\nı\n"], 0, True)
def test_the_fast_grep_is_exactly_pythons(pattern, blocks, around, ignore_case):
    exact, document = re.compile(pattern, re.I if ignore_case else 0), Document(None, blocks)
    if prefilter := prefilter_for(exact):
        expected = list(views.grep_rows(document, exact, around))
        assert list(grep_rows(document, exact, prefilter, around)) == expected


def test_a_plain_table_is_searched_by_the_row():
    rows = [{"dish": "Leek soup", "score": 4}, {"dish": "Plum cake", "score": 5}]
    assert list(as_source(rows).search("cakes", 5).read()) == [
        {"text": "Plum cake\n5", "dish": "Plum cake", "given_score": 5, "score": 1.0}
    ]
