"""Replies and questions, with a root model's turns replayed from a script."""

import io
import json
import time
from pathlib import Path

import pytest
from filelock import FileLock

import rlmc
from rlmc.store import database


@pytest.fixture
def memory():
    with rlmc.Memory("talk", embeddings=False) as memory:
        memory.append("Ann", "What did you name the puppy?", id="q")
        memory.append("Bo", "Biscuit.")
        for number in range(6):
            memory.append("assistant", f"Filler number {number} is long")
        yield memory


@pytest.fixture(autouse=True)
def conversations(tmp_path, monkeypatch):
    monkeypatch.setenv("RLMC_CONVERSATIONS", str(tmp_path / "conversations"))


def test_the_root_starts_with_no_history_and_finds_it(memory, scripted):
    models = scripted(
        "hits = search('puppy name', k=1)\nprint(hits)",
        "Final = read(around(hits[0]['id'], 0, 1)[1]['id'])['text']",
    )
    stored = []
    models.before = lambda call: stored.append(list(memory)[-1]["text"])
    result = memory.reply("What is the puppy's name?", **models.options)
    assert result.value == "Biscuit."
    assert stored[0] == "What is the puppy's name?"
    assert not any(word in models.turns[0].prompt for word in ("Biscuit", "Filler", "did you name"))
    assert memory.get(result.details["id"])["speaker"] == "assistant"
    assert result.details["history_tokens"] in range(40, 70)


def test_shorter_please(memory, scripted):
    models = scripted("Final = latest(1)[0]['text'][:-8]")
    replies = [memory.reply("Shorter, please", **models.options).value for _ in range(2)]
    assert replies == ["Filler number 5", "Filler "]


def test_the_prompt_does_not_grow_with_the_history(memory, scripted):
    models = scripted("Final = 'Hello'")
    before = memory.reply("Hi", **models.options)
    line = json.dumps({"role": "user", "content": "Some twenty words of chatter. " * 4})
    Path("more.jsonl").write_text(f"{line}\n" * 700)
    memory.import_messages("more.jsonl")
    after = memory.reply("Hi", **models.options)
    assert after.usage.tokens - before.usage.tokens < 10
    assert after.details["history_tokens"] > 10_000


def test_a_huge_message_is_stored_whole_and_shown_in_part(memory, scripted):
    models = scripted("Final = str(len(read('#9')['text']))")
    assert memory.reply("word " * 50_000, **models.options).value == "250000"
    assert len(models.turns[0].prompt) < 30_000


def test_operators_work_over_the_history(memory, scripted):
    query = """P.documents().where("speaker != 'user'").filter_llm("Is it a name? {text}")"""
    models = scripted(
        f"Final = {query}.collect()[0]['speaker']",
        rules={"Is it a name?": lambda text: "Biscuit" in text},
    )
    assert memory.reply("Who named something?", **models.options).value == "Bo"


def test_default_limits_end_a_turn_gracefully(memory, scripted):
    models = scripted(*["print(1)"] * 8, "Final = 'My best guess'")
    result = memory.reply("Hm?", **models.options)
    assert (result.stopped, result.partial) == ("iterations", "My best guess")
    assert "8 turns, $1.00, 40 subcalls" in models.told[0]
    assert list(memory)[-1]["stopped"] == "iterations"
    models = scripted("rlm('x' * 200_001)", "Final = 'done'")
    memory.reply("Hm?", **models.options)
    assert "200,000" in models.told[1]


def test_the_message_outlives_a_model_that_never_answers(memory, scripted):
    models = scripted("Final = 'late'", before=lambda call: time.sleep(1))
    result = memory.reply("Anyone?", max_seconds=0.3, **models.options)
    assert (result.stopped, result.partial) == ("seconds", None)
    assert list(memory)[-1]["text"] == "Anyone?"


def test_conversations_are_named_resumable_and_separate(command, scripted, monkeypatch):
    models = scripted("Final = '/'.join(turn['text'] for turn in latest(2)) or 'new'")
    flags = [*models.root_flags(), "--no-embeddings", "--quiet"]
    monkeypatch.setattr("sys.stdin", io.StringIO("one\n\ntwo\n"))
    status, shown, said = command("chat", "work", *flags)
    assert (status, shown, said.count("sending the whole history")) == (0, "new\none/new\n", 2)
    assert command("chat", "home", "three", *flags)[1] == "new\n"
    assert (
        json.loads(command("chat", "work", "four", "--json", *flags)[1])["value"] == "two/one/new"
    )
    assert command("chat", "work", "--export", "work.jsonl")[0] == 0
    assert command("chat", "./copy", "--import", "work.jsonl", "--no-embeddings")[0] == 0
    assert command("chat", "work", "--delete")[0] == 0
    assert command("chat", "--list")[1].split()[:3] == ["home", "2", "turns"]
    assert len(rlmc.Memory("copy")) == 6


@pytest.mark.parametrize(
    "words", [["work"], ["..", "--delete"], ["no", "--export", "a.jsonl"], ["a", "--import", "no"]]
)
def test_a_refused_chat_leaves_no_conversation(command, words):
    assert command("chat", *words)[0] == 2
    assert command("chat", "--list")[1] == ""


@pytest.mark.parametrize("flag", ["--import", "--export"])
def test_an_empty_file_name_does_not_begin_a_chat(command, scripted, monkeypatch, flag):
    models = scripted("Final = 'Hello.'")
    monkeypatch.setattr("sys.stdin", io.StringIO("Hi\n"))
    assert command("chat", "work", flag, "", "--no-embeddings", *models.root_flags())[0] == 2
    assert not models.calls


@pytest.fixture
def corpus():
    Path("docs").mkdir()
    Path("docs/lease.txt").write_text("Terms.\nThe deposit is 900 euros.\n")
    Path("docs/menu.txt").write_text("Soup.\n")
    store = rlmc.Store("store", embeddings=False)
    store.index("docs")
    return store


def test_a_store_is_a_programs_input(corpus):
    @rlmc.program
    def look(P):
        return {
            "found": P.search("deposits").select("id"),
            "lines": P.grep("SOUP", ignore_case=True).select("file", "line"),
            "read": P.read("docs/lease.txt", 7, 18).select("text", "line"),
            "count": P.documents().count(),
        }

    assert rlmc.run(look, corpus).value == {
        "found": [{"id": "docs/lease.txt"}],
        "lines": [{"file": "docs/menu.txt", "line": 1}],
        "read": [{"text": "The deposit", "line": 2}],
        "count": 2,
    }


def test_a_root_that_loops_over_a_large_store_is_told_to_grep(corpus, scripted, monkeypatch):
    monkeypatch.setattr("rlmc.root.shape.MOST_COPIED", 10)
    models = scripted(
        "for text in context:\n    print(re.findall('deposit.*', text))",
        "[hit] = P.grep('deposit').collect()\nFinal = f\"900 [{hit['id']}:{hit['line']}]\"",
    )
    assert models.ask(corpus).value == "900 [docs/lease.txt:2]"
    assert "cite each row" in models.turns[0].prompt
    assert "P.grep(" in models.told[1] and "P.search(" in models.told[1]


def test_a_reply_that_cannot_be_stored_is_still_returned(memory, scripted, monkeypatch):
    monkeypatch.setattr(database, "TIMEOUT", 0.05)
    other = FileLock("talk/lock", thread_local=False)
    models = scripted("Final = 'Hello.'", before=lambda call: other.acquire())
    result = memory.reply("Hi", **models.options)
    other.release()
    assert (result.value, result.details["id"]) == ("Hello.", None)
    assert "not stored" in result.notes[-1]
