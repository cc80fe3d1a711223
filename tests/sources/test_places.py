"""Pages, and the other columns that say where a row came from."""

import os

import pytest

import rlmc
from rlmc import load
from rlmc.inputs import as_source
from rlmc.sources.places import PLACE
from tests.sources.office import pdf

PAGES = ["p1 one\np1 two", "", "p3 one", "p4 one\np4 two\np4 three"]
VIEWS = {
    "documents": (),
    "lines": (),
    "pages": (),
    "chunks": (9, 3, None),
    "grep": ("one", 2, False),
    "search": ("three", 1),
}


@pytest.fixture(params=["file", "store"])
def source(request, save):
    pdf("a.pdf", *PAGES)
    if request.param == "file":
        return load("a.pdf")
    store = rlmc.Store("store", embeddings=False)
    store.index("a.pdf")
    return as_source(store)


@pytest.mark.parametrize("view", VIEWS)
def test_any_character_of_a_row_can_be_placed(source, view):
    whole, table, seen = load("a.pdf").text(), getattr(source, view)(*VIEWS[view]), 0
    for row in table.read_with([PLACE]):
        text = row["text"] or ""
        for index in (at for at, letter in enumerate(text) if letter == "p"):
            place, seen = row[PLACE].at(text, index), seen + 1
            assert (place.file, place.page) == ("a.pdf", int(text[index + 1]))
            assert whole.startswith(text[index:], place.offset)
            assert place.line == whole.count("\n", 0, place.offset) + 1
    assert seen >= 6
    assert all(list(row) == list(table.schema) for row in table.read())


def test_page_is_where_a_row_starts_or_its_match_is(source):
    def pages(table):
        return [row["page"] for row in table.read_with(["page"])]

    assert pages(source.lines()) == [1, 1, 3, 4, 4, 4]
    assert pages(source.grep("one", 2, False)) == [1, 3, 4]
    assert pages(source.documents()) == [1]
    assert "page" not in source.lines().schema


def test_a_row_for_each_page(source):
    rows = [{name: row[name] for name in row if name != "id"} for row in source.pages().read()]
    assert rows == [
        {"text": text or None, "file": "a.pdf", "page": page} for page, text in enumerate(PAGES, 1)
    ]


def test_a_document_with_no_pages_is_one_row(save, caplog):
    source = load([pdf("a.pdf", "One"), save("b.txt", "Two")])
    assert [(row["text"], row["page"]) for row in source.pages().read()] == [
        ("One", 1),
        ("Two", None),
    ]
    assert "page is None" in caplog.text
    assert "page" not in load("b.txt").lines().origins


def test_a_stores_hit_has_its_page_and_nothing_of_how_that_is_kept(save):
    with rlmc.Store("store", embeddings=False) as store:
        store.index(pdf("a.pdf", "filler " * 700, "more " * 700 + "walrus"))
        (hit,) = store.search("walrus")
        assert hit["page"] == 2
        assert list(hit) == ["id", "text", "score", "file", "line", "offset", "page"]
        assert list(store.get("a.pdf")) == ["id", "text", "file"]


def test_rows_know_their_file_unless_they_have_that_column(save):
    save("d/a.csv", "n,m\n1,2\n")
    save("d/b.jsonl", '{"n": 3}')
    table = load("d").rows()
    assert list(table.read_with(["file"])) == [
        {"n": 1, "m": 2, "file": os.path.join("d", "a.csv")},
        {"n": 3, "m": None, "file": os.path.join("d", "b.jsonl")},
    ]
    assert list(table.schema) == list(next(table.read())) == ["n", "m"]
    own = load(save("c.csv", "file,n\nmine,1\n")).rows()
    assert "file" not in own.origins and next(own.read_columns(["file"]))["file"] == "mine"


def test_a_program_gets_an_origin_by_naming_it(source, save):
    late = rlmc.run(lambda P: P.grep("one").where("page > 1").select("text", "page"), source)
    assert late.value == [{"text": "p3 one", "page": 3}, {"text": "p4 one", "page": 4}]
    assert rlmc.run(lambda P: P.rows().select("file"), load(save("a.csv", "n,m\n1,2"))).value == [
        {"file": "a.csv"}
    ]
