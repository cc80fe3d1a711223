import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import rlmc
from rlmc.sources.paths import find


@pytest.fixture
def index(command):
    Path("docs/deep").mkdir(parents=True)
    Path("docs/a.txt").write_text("Apples grow on trees.\n")
    Path("docs/deep/b.txt").write_text("Bananas are yellow.\n")

    def run(*words, expect=0):
        status, _, said = command("index", "store", "--no-embeddings", *words)
        assert status == expect, said
        return said

    return run


def found(query):
    with rlmc.Store("store") as store:
        return sorted(hit["id"] for hit in store.search(query))


def test_new_changed_unchanged_and_deleted_files(index):
    assert "2 added" in index("docs")
    os.utime("docs/a.txt")
    assert "2 unchanged" in index(Path("docs").absolute())
    before = os.stat("docs/a.txt")
    Path("docs/a.txt").write_text("Mangos grow on trees.\n")
    os.utime("docs/a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    Path("docs/deep/b.txt").unlink()
    assert "0 added, 1 changed, 0 unchanged, 1 removed" in index("docs")
    assert (found("apples bananas"), found("mangos")) == ([], ["docs/a.txt"])


@pytest.mark.parametrize("word", ["docs/deep", "docs/deep/b.txt", "docs/**/b.*"])
def test_only_deleted_files_that_an_input_names_are_removed(index, word):
    index("docs")
    shutil.rmtree("docs")
    assert "1 removed" in index(word)
    assert found("apples bananas") == ["docs/a.txt"]


def test_a_store_inside_its_corpus_is_not_indexed_and_moves_with_it(index, monkeypatch, tmp_path):
    assert "2 added" in index(".")
    Path("moved").mkdir()
    for name in "docs", "store":
        shutil.move(name, "moved")
    monkeypatch.chdir("moved")
    assert "holds 2 documents" in index(".")


def test_files_with_one_name_are_both_kept(index, command, monkeypatch):
    index("docs/a.txt")
    Path("other/docs").mkdir(parents=True)
    Path("other/docs/a.txt").write_text("More apples.")
    monkeypatch.chdir("other")
    assert "holds 2 documents" in command("index", "../store", "docs/a.txt")[2]


def test_a_table_is_a_document_per_row_and_loses_none(index):
    Path("one.csv").write_text("id,body,stars\n1,good soup,5\n1,cold soup,2\n,no soup,1\n")
    assert "--text-column" in index("one.csv")
    assert "1 row in one.csv were taken" in index("one.csv", "--text-column", "body")
    hits = {hit["text"]: hit for hit in rlmc.Store("store").search("soup")}
    assert [hits[f"{w} soup"]["id"] for w in ("good", "cold", "no")] == [
        1,
        "one.csv#2",
        "one.csv#3",
    ]
    assert (hits["cold soup"]["stars"], hits["cold soup"]["file"]) == (2, "one.csv")


def test_a_file_that_cannot_be_read_keeps_its_old_text(index):
    import gzip

    whole = gzip.compress(os.urandom(50_000).hex(" ", 4).encode() + b" cherries")
    Path("docs/c.txt.gz").write_bytes(whole)
    index("docs")
    Path("docs/c.txt.gz").write_bytes(whole[:-200])
    Path("docs/d.txt").write_text("Dates.")
    assert "1 added, 0 changed, 2 unchanged, 0 removed, 1 failed" in index("docs", expect=3)
    assert found("cherries dates") == ["docs/c.txt.gz", "docs/d.txt"]


def test_search_prints_places_and_keeps_text_harmless(index, command):
    Path("docs/c.txt").write_text("filler words\n" * 600 + "Cherries \x1b[2J are red.\n")
    index("docs")
    status, shown, _ = command("search", "store", "red", "cherries")
    assert (status, shown.startswith("docs/c.txt:"), "Cherries \\x1b[2J" in shown) == (
        0,
        True,
        True,
    )
    hits = json.loads(command("search", "store", "filler", "--json", "--passages", "-k", 3)[1])
    assert [hit["id"] for hit in hits] == ["docs/c.txt"] * 3
    assert command("search", "store", "zebra")[1:] == ("", "Nothing matches.\n")


@pytest.mark.parametrize(
    "words", ["search nowhere x", "search docs x", "index docs docs/a.txt", "index new missing.txt"]
)
def test_mistakes_are_refused_and_make_nothing(index, command, words):
    before = sorted(Path().rglob("*"))
    assert command(*words.split())[0] == 2
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize("sign", ["rlmc-store.sqlite-wal", "keywords/mark.json"])
def test_indexing_survives_being_killed(index, sign):
    for number in range(300):
        Path(f"docs/{number}.txt").write_text(f"unique{number} " + "shared filler text\n" * 1000)
    script = "from rlmc.cli.main import main; main(['index', 'store', 'docs', '--no-embeddings'])"
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while not Path("store", sign).exists() and process.poll() is None:
            time.sleep(0.002)
        time.sleep(0.03)
        process.kill()
    assert "holds 302 documents" in index("docs")
    source = rlmc.Store("store")._source()
    hits = source.search(" ".join(f"unique{number}" for number in range(0, 300, 2)), 1000).read()
    assert sorted(hit["id"] for hit in hits) == sorted(f"docs/{n}.txt" for n in range(0, 300, 2))


def test_a_file_that_goes_while_others_are_indexed_does_not_stop_them(monkeypatch):
    def then_deleted(word, options):
        found = find(word, options)
        Path("spool/a.txt").unlink()
        return found

    Path("spool").mkdir()
    for name in "ab":
        Path(f"spool/{name}.txt").write_text(name)
    monkeypatch.setattr("rlmc.store.indexing.find", then_deleted)
    done = rlmc.Store("spooled", embeddings=False).index("spool")
    assert (done.added, len(done.failed)) == (1, 1)
