import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from pathlib import Path

import pandas
import pytest
from filelock import FileLock
from hypothesis import given, settings
from hypothesis import strategies as st

import rlmc
from rlmc.store import database, keyword_folder, local
from rlmc.store.local import LocalBackend

ROWS = [
    {"id": "cats", "text": "A kitten sleeps on the warm windowsill.", "year": 2020},
    {"id": "tax", "text": "Invoices are payable within thirty days."},
    {"id": 7, "text": "The map-reduce job failed with error XJ-9931 in foo_bar()."},
    {"id": "zh", "text": "我昨天在北京大学图书馆看书。"},
    {"id": "fr", "text": "Un café près de la gare."},
    {"id": "empty", "text": ""},
]


@pytest.fixture
def store():
    with rlmc.Store("store", embeddings=False) as store:
        store.add(ROWS)
        yield store


def ids(hits):
    return [hit["id"] for hit in hits]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("sleeping kittens", "cats"),
        ("what's \"payable", "tax"),
        ("map-reduce AND (text:*", 7),
        ("foo_bar()", 7),
        ("图书馆", "zh"),
        ("书", "zh"),
        ("CAFE", "fr"),
        ("are", "tax"),
        (" ".join(f"w{n}" for n in range(3000)) + " invoice", "tax"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_keywords_find(store, query, found):
    assert ids(store.search(query, k=1)) == [found]


def test_any_text_is_kept_and_is_a_valid_query(store):
    @settings(max_examples=25)
    @given(st.text(st.characters(exclude_categories=())), st.sampled_from([1, 3000]))
    def check(text, times):
        store.add([{"id": "any", "text": text * times}])
        assert store.get("any")["text"] == text * times
        assert len(store.search(text, k=3)) <= 3

    check()


def test_a_hit_has_its_fields_and_origin(store):
    [hit] = store.search("kitten")
    assert hit == {**ROWS[0], "score": 1.0, "file": None, "line": 1, "offset": 0}


def test_embeddings_find_meaning_and_leave_exact_matches_first():
    store = rlmc.Store("store")
    store.add(ROWS)
    assert ids(store.search("young cat napping", k=1)) == ["cats"]
    assert ids(store.search("9931", k=1)) == [7]
    assert ids(store.search("图书馆", k=1)) == ["zh"]
    assert "empty" not in ids(store.search("nothing \ud800", k=10))
    store.add(
        [{"id": "cats", "text": "Quarterly revenue grew."}, {"id": "dog", "text": "A puppy."}]
    )
    assert ids(store.search("young hound", k=1)) == ["dog"]
    assert ids(store.search("company earnings", k=1)) == ["cats"]


def test_long_documents_give_one_hit_each_at_the_right_place(store):
    long = "The whale swims.\n" * 20_000 + "A harpoon flies.\n" + "Calm sea.\n" * 500
    store.add([{"id": "long", "text": long}, {"id": "short", "text": "whale " + "word " * 500}])
    assert ids(store.search("whale", k=5)) == ["long", "short"]
    [hit] = store.search("harpoon")
    assert "harpoon" in hit["text"]
    assert long[hit["offset"] :].startswith(hit["text"])
    assert hit["line"] == long[: hit["offset"]].count("\n") + 1


def test_replacing_and_removing_reach_other_handles(store):
    other = rlmc.Store("store")
    assert ids(other.search("kitten")) == ["cats"]
    store.add([{"id": "cats", "text": "A tiger."}])
    assert store.remove("7", "absent") == 1
    assert (ids(other.search("kitten")), ids(other.search("tiger"))) == ([], ["cats"])
    assert (other.search("reduce"), other.get(7), len(other)) == ([], None, len(ROWS) - 1)


def test_rows_come_in_many_forms(store):
    frame = pandas.DataFrame({"id": [10, 11], "text": ["ten", None], "day": [date(2024, 1, 2)] * 2})
    assert store.add(frame) == [10, 11]
    assert store.get(10) == {"id": 10, "text": "ten", "file": None, "day": "2024-01-02"}
    first, second = store.add(["twin", {"text": "twin"}])
    assert ids(store.search("twin")) == [first, second]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"body": "x"}, "Row 2 has no 'text'"),
        ({"text": 5}, "not a string"),
        ({"text": "x", "id": 1.5}, "whole number"),
        ({"text": "x", "id": "cats"}, "Rows 1 and 2 share"),
        (5, "Row 2 is a int"),
    ],
)
def test_a_bad_row_adds_nothing(store, bad, message):
    with pytest.raises(rlmc.Refused, match=message):
        store.add([{"id": "cats", "text": "replaced"}, bad])
    assert store.get("cats")["text"] == ROWS[0]["text"]


def test_threads_may_add_and_search_at_once(store):
    def work(number):
        store.add([{"id": f"t{number}", "text": f"thread{number}"}])
        return ids(store.search(f"thread{number}"))

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(work, range(6))) == [[f"t{number}"] for number in range(6)]


@pytest.mark.parametrize("harm", ["remove", "garble", "empty", "unmark"])
def test_the_keyword_index_is_rebuilt_from_the_text(store, harm):
    store.close()
    folder = Path("store/keywords")
    if harm == "remove":
        shutil.rmtree(folder)
    elif harm == "garble":
        (folder / "0/meta.json").write_text("{")
    elif harm == "empty":
        next(folder.glob("0/*.idx")).write_bytes(b"")
    else:  # as if killed between the commit and its mark
        mark = folder / "mark.json"
        mark.write_text(mark.read_text().replace("[6, 0]", "[2, 0]"))
        assert "[2, 0]" in mark.read_text()
    hits = rlmc.Store("store")._source().search("reduce", 5).read()
    assert ids(hits) == [7]


def test_shards_score_as_one_index_would(monkeypatch):
    rows = [{"id": n, "text": f"{'red' if n < 5 else 'tan'} w{n % 4} x{n % 3}"} for n in range(12)]

    def scores(store):
        return {hit["id"]: hit["score"] for hit in store.search("red w1 x2", k=20)}

    whole = rlmc.Store("whole", embeddings=False)
    whole.add(rows)
    expected = scores(whole)
    monkeypatch.setattr(keyword_folder, "_SHARD", 4)
    monkeypatch.setattr(keyword_folder, "_STEP", 2)
    split = rlmc.Store("split", embeddings=False)
    split.add(rows[:3])
    split.add(rows[3:])
    assert scores(split) == pytest.approx(expected, abs=1e-4)
    split.remove(3, 4, 11)
    assert scores(rlmc.Store("split")).keys() == expected.keys() - {3, 4, 11}


def test_a_large_store_is_keyword_only_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(local, "EMBEDDED_UP_TO", 50)
    store = rlmc.Store("store")
    store.add(ROWS)
    assert store.search("young cat napping") == []
    assert caplog.text.count("keyword only") == 1
    rlmc.Store("store", embeddings=True).add([])
    assert ids(rlmc.Store("store").search("young cat napping", k=1)) == ["cats"]


@pytest.mark.skipif(sys.platform != "linux", reason="moves the models folder by XDG_CACHE_HOME")
def test_search_works_without_the_model(tmp_path):
    script = """if True:
        import rlmc, sys
        rlmc.Store("plain", embeddings=False).add(["a kitten"])
        assert "huggingface_hub" not in sys.modules
        store = rlmc.Store("store")
        store.add(["a kitten"])
        print(store.search("kitten")[0]["text"])
    """
    offline = {"HF_HUB_OFFLINE": "1", "XDG_CACHE_HOME": str(tmp_path), "HF_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | offline, capture_output=True, text=True
    )
    assert done.stdout == "a kitten\n", done.stderr
    assert "keyword only" in done.stderr


@pytest.mark.parametrize("name", ["notes.txt", "folder/notes.txt", "folder/rlmc-store.sqlite"])
def test_what_is_not_a_store_is_left_alone(name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("precious " * 100)
    before = contents(".")
    with pytest.raises(rlmc.Refused, match="not a store"):
        rlmc.Store(Path(name).parts[0])
    assert contents(".") == before


def test_a_newer_store_is_left_alone(store):
    store.close()
    with closing(sqlite3.connect("store/rlmc-store.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = contents("store")
    with pytest.raises(rlmc.Refused, match=r"format 99.*upgrade"):
        rlmc.Store("store")
    assert contents("store") == before


def test_a_locked_store_can_be_read_but_not_written(store, monkeypatch):
    monkeypatch.setattr(database, "TIMEOUT", 0.05)
    with FileLock("store/lock"):
        with pytest.raises(rlmc.Refused, match="locked"):
            store.add(["late"])
        assert ids(store.search("kitten")) == ["cats"]
    assert len(store) == len(ROWS)


def test_rows_that_were_stored_are_not_reported_as_refused(store, monkeypatch):
    monkeypatch.setattr(database, "TIMEOUT", 0.05)
    other, refresh = FileLock("store/lock"), LocalBackend.refresh

    def overtaken(*arguments):
        with other:
            refresh(*arguments)

    monkeypatch.setattr(LocalBackend, "refresh", overtaken)
    assert store.add(["A zeppelin."]) == ids(store.search("zeppelin"))


def test_a_list_in_place_of_several_arguments_is_refused(store):
    for method in (store.remove, store.index):
        with pytest.raises(rlmc.Refused, match="cats"):
            method(["cats"])


def test_threads_wait_their_turn_however_long_a_write_takes(store, monkeypatch):
    monkeypatch.setattr(database, "TIMEOUT", 0.01)
    stores = [store, rlmc.Store("store")]

    def slowly(number):
        time.sleep(0.05)
        yield {"id": f"t{number}", "text": "late"}

    with ThreadPoolExecutor(4) as threads:
        added = list(threads.map(lambda n: stores[n % 2].add(slowly(n)), range(4)))
    assert added == [[f"t{number}"] for number in range(4)]
    assert len(store.search("late", 4)) == 4 and len(store) == len(ROWS) + 4
