"""Each stored format, as a release wrote it. `write.py` makes the archives."""

import json
import socket
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

import rlmc
from rlmc.testing import fake_model
from tests.provider import Provider
from tests.released import samples


def test_the_cache_answers_every_operator(expected):
    with socket.create_server(("127.0.0.1", samples.PORT)):  # it never answers
        options = {"model": samples.hosted(), "cache": "cache", "budget": rlmc.Budget(seconds=30)}
        result = rlmc.run(samples.every_operator, samples.TICKETS, **options)
    assert result.usage.calls == 0
    assert result.value == expected["answers"]


@pytest.mark.parametrize("embeddings", [None, False])
def test_a_store_is_searched_and_added_to(expected, embeddings):
    with rlmc.Store("store", embeddings=embeddings) as store:
        assert len(store) == 4
        assert store.get("diary")["text"] == samples.NOTES[2]["text"]
        for query, [hit] in expected["hits"].items():
            if embeddings is None or query != "cat":  # only its vector finds the kitten
                assert store.search(query, k=1) == [hit | {"score": pytest.approx(2, abs=2)}]
        store.add([{"id": "new", "text": "A zebra."}])
        assert [store.search(word, k=1)[0]["id"] for word in ("zebra", "plum")] == [
            "new",
            "menu.txt",
        ]


def test_a_conversation_goes_on(expected):
    with rlmc.Memory("memory") as memory:
        assert list(memory) == expected["turns"]
        assert memory.search("Biscuit", k=1)[0]["id"] == "#2"
        assert memory.append("Ann", "Goodbye.") == "#4"


def test_exported_messages_are_imported(expected):
    with rlmc.Memory("new", embeddings=False) as memory:
        assert memory.import_messages("messages.jsonl") == 3
        assert list(memory) == expected["turns"]


@pytest.mark.parametrize("file", ["tuned.json", "state.pkl"])
def test_tuned_prompts_reach_the_requests(expected, file):
    program = rlmc.program(samples.route)
    program.load(file, allow_pickle=True)
    with Provider({"Name the team.": samples.team_of}) as provider:
        result = rlmc.run(program, samples.TICKETS, model=provider.model())
    assert [row["team"] for row in result.value] == ["billing", "delivery"] * 2
    assert "Refund me." in provider.calls[0].prompt


def test_a_saved_program_runs(expected):
    result = rlmc.rerun("saved.rlm", "x\ny\nz", model=fake_model({"Angry?": "Calm."}))
    assert result.value == [3, "Calm.", ["x\ny\nz"]]


def test_records_are_listed_and_drawn(expected, command):
    listed = json.loads(command("runs", "--json", "--cache", "cache")[1])
    by_id, pages = {run["id"]: run for run in listed}, {}
    assert len(listed) == len(expected["runs"])
    for run in expected["runs"]:
        now = by_id[run["id"]]
        assert all(now[key] == run[key] for key in run.keys() - {"started", "usage"})
        assert run["usage"].items() <= now["usage"].items()
        status, html, _ = command("report", run["id"], "--cache", "cache", "--out", "-")
        assert status == 0
        pages[run["title"]] = BeautifulSoup(html, "lxml").get_text()
    for text in ("resolve_llm", "Packing", "2 tickets", "Café receipt: charged 9 €!"):
        assert text in pages["every_operator"]
    assert "P.lines().count().collect()" in pages["How many lines?"]
    assert "accuracy" in pages["route"]
    assert "I was charged twice." in pages["<lambda>"]


def test_a_chroma_collection_is_read_and_added_to(expected, tmp_path):
    chromadb = pytest.importorskip("chromadb")
    client = chromadb.PersistentClient(
        tmp_path / "db", chromadb.Settings(anonymized_telemetry=False)
    )
    collection = client.create_collection("notes", embedding_function=None)
    collection.add(**json.loads(Path("chroma.json").read_text()))
    store = rlmc.Store(collection, embeddings=samples.letter_counts)
    assert len(store) == 3
    assert store.get(7)["pets"] == ["cat"] and store.get("lease")["signed"] == "2024-05-01"
    assert store.get("diary")["text"] == samples.NOTES[2]["text"]
    store.add([{"id": "diary", "text": "A heron."}])
    assert len(store) == collection.count() == 3
    assert store.search("heron", k=1)[0]["text"] == "A heron."
