"""Against a real `chroma run` on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import rlmc
from rlmc.inputs import load
from rlmc.store.embedder import embedder
from tests.sources.office import pdf

chromadb = pytest.importorskip("chromadb")
pytestmark = pytest.mark.xdist_group("chroma")  # so that the server starts once

TEXTS = {"cats": "A kitten sleeps on the windowsill.", "tax": "Invoice XJ9931 is overdue."}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("chroma")
    chroma = Path(sys.executable).with_name("chroma")
    with subprocess.Popen(
        [chroma, "run", "--host", "127.0.0.1", "--port", str(port), "--path", folder],
        env=os.environ | {"ANONYMIZED_TELEMETRY": "False"},
        stdout=subprocess.DEVNULL,
    ) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield port
        finally:
            server.kill()


@pytest.fixture
def own_collection(port):
    def make(name, vectors):
        settings = chromadb.Settings(anonymized_telemetry=False)
        client = chromadb.HttpClient("127.0.0.1", port, settings=settings)
        collection = client.create_collection(name, embedding_function=None)
        collection.add(list(TEXTS), vectors, [{"year": 2020}, None], list(TEXTS.values()))
        return collection

    return make


def first(store, query):
    return store.search(query, k=1)[0]["id"]


def test_fill_and_query(port):
    address = f"chroma://127.0.0.1:{port}/filled"
    store, long = rlmc.Store(address), "The whale swims.\n" * 300 + "A harpoon flies.\n"
    rows = [{"id": id, "text": text, "tags": [id]} for id, text in TEXTS.items()]
    store.add([*rows, {"id": 7, "text": long}, {"id": "empty", "text": ""}])
    assert [first(store, query) for query in ("young cat", "xj9931?", "(")][:2] == ["cats", "tax"]
    assert [hit["id"] for hit in store.search("whale")].count(7) == 1
    assert (len(store), store.get(7)["text"], store.get("tax")["tags"]) == (4, long, ["tax"])
    [match] = load(address).grep("HARPOON", 0, True).read()
    assert (match["id"], match["line"]) == (7, 301)
    store.add([{"id": 7, "text": "Short now."}])
    assert store.remove("cats") == 1
    assert {hit["id"] for hit in store.search("harpoon kitten")} == {7, "tax"}
    assert store.get(7)["text"] == "Short now."


def test_index_and_search_commands(port, command):
    address = f"chroma://127.0.0.1:{port}/files"
    assert "no Chroma collection 'files'" in command("search", address, "cat")[2]
    Path("docs").mkdir()
    for name, text in TEXTS.items():
        Path("docs", name).write_text(text)
    assert "2 added" in command("index", address, "docs")[2]
    assert "2 unchanged" in command("index", address, "docs")[2]
    Path("docs/cats").write_text("A puppy.")
    Path("docs/tax").unlink()
    assert "1 changed, 0 unchanged, 1 removed" in command("index", address, "docs")[2]
    [hit] = json.loads(command("search", address, "dog", "--json")[1])
    assert (hit["id"], hit["file"], hit["text"]) == ("docs/cats", "docs/cats", "A puppy.")


def test_a_users_collection_from_the_same_model(port, own_collection):
    collection = own_collection("theirs", embedder().many(list(TEXTS.values())))
    [hit] = rlmc.Store(f"chroma://127.0.0.1:{port}/theirs").search("young cat", k=1)
    assert (hit["id"], hit["year"]) == ("cats", 2020)
    rlmc.Store(collection).add([{"id": "dog", "text": "A puppy.", "year": 2021}])
    assert collection.get(where={"year": 2021})["documents"] == ["A puppy."]


@pytest.mark.parametrize("size", [2, 384])
def test_vectors_from_another_model_are_never_mixed_with_ours(own_collection, caplog, size):
    def theirs(texts):
        return [[1, 0] * (size // 2) if "k" in text else [0, 1] * (size // 2) for text in texts]

    collection = own_collection(f"other{size}", theirs(TEXTS.values()))
    assert first(rlmc.Store(collection), "invoices") == "tax"
    assert "keyword only" in caplog.text
    with pytest.raises(rlmc.Refused, match="another model"):
        rlmc.Store(collection).add(["new"])
    assert collection.count() == 2
    assert first(rlmc.Store(collection, embeddings=theirs), "kkk") == "cats"


def test_an_unreachable_server_and_a_bad_address(command):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"chroma://127.0.0.1:{silent.getsockname()[1]}"
        status, _, said = command("search", f"{address}/name", "x")
        assert (status, "No Chroma server answers" in said) == (2, True)
        assert "not a Chroma address" in command("search", address, "x")[2]


def test_vectors_that_chroma_would_refuse_remove_nothing(own_collection):
    collection = own_collection("sized", [[1, 0], [0, 1]])
    for vectors in ([[1, 0, 0]], [], [[float("nan"), 0]], "text"):
        store = rlmc.Store(collection, embeddings=lambda texts, vectors=vectors: vectors)
        with pytest.raises(rlmc.Refused, match="embeddings"):
            store.add([{"id": "cats", "text": "New."}])
        assert store.get("cats")["text"] == TEXTS["cats"]


def test_pages_are_kept(port, save):
    store = rlmc.Store(f"chroma://127.0.0.1:{port}/pages")
    store.index(pdf("a.pdf", "Cats purr.", "Dogs bark."))
    assert rlmc.run(lambda P: P.grep("Dogs").select("page"), store).value == [{"page": 2}]
    assert list(store.get("a.pdf")) == ["id", "text", "file"]
