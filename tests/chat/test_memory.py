import json
from datetime import datetime
from pathlib import Path

import pytest

import rlmc


@pytest.fixture
def memory():
    with rlmc.Memory("talk", embeddings=False) as memory:
        memory.append("Dr. Ng", "What did you name the puppy?", id="q")
        memory.append("user", "Biscuit.\r\n  \x00")
        for number in range(5):
            memory.append("assistant", f"Filler {number}")
        yield memory


def test_turns_are_kept_verbatim_with_their_time(memory):
    turns = list(rlmc.Memory("talk"))
    assert [(t["id"], t["speaker"], t["text"]) for t in turns[:2]] == [
        ("q", "Dr. Ng", "What did you name the puppy?"),
        ("#2", "user", "Biscuit.\r\n  \x00"),
    ]
    assert datetime.fromisoformat(turns[0]["time"]).tzinfo


def test_search_finds_speakers_and_the_answers_to_questions(memory):
    assert [hit["id"] for hit in memory.search("the puppy's name", k=2)] == ["q", "#2"]
    assert memory.search("Ng")[0]["speaker"] == "Dr. Ng"
    memory.append("user", "zebra")
    assert memory.search("zebra")[0]["text"] == "zebra"
    assert rlmc.Memory("another", embeddings=False).search("puppy") == []


def test_no_turn_is_ever_replaced(memory):
    with pytest.raises(rlmc.Refused, match="Another turn has the id 'q'"):
        memory.append("user", "Something else", id="q")
    with pytest.raises(rlmc.Refused, match="is a conversation"):
        rlmc.Store("talk").remove("q")
    assert memory.get("q")["speaker"] == "Dr. Ng"


def test_export_then_import_gives_the_same_conversation(memory):
    memory.export_messages("out.jsonl")
    first = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    assert (first["role"], first["content"]) == ("user", "What did you name the puppy?")
    copy = rlmc.Memory("copy", embeddings=False)
    assert [copy.import_messages("out.jsonl") for _ in range(2)] == [7, 0]
    assert list(copy) == list(memory)


def test_messages_from_chat_apis_lose_nothing(memory):
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Look"}, {"type": "image"}]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c1"}]},
        {"role": "tool", "content": "42", "id": "#2"},
    ]
    Path("in.jsonl").write_text("\ufeff" + json.dumps({"messages": messages}) + "\r\n\r\n", "utf-8")
    assert memory.import_messages("in.jsonl") == 3
    assert [turn["text"] for turn in memory][-3:] == ["Look", "", "42"]
    memory.export_messages("out.jsonl")
    written = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()[-3:]]
    assert all(
        out.items() >= given.items() for out, given in zip(written, messages[:2], strict=False)
    )


@pytest.mark.parametrize(
    "line", ["{", "5", '{"role": "user"}', '{"role": "user", "content": "", "rlmc_format": 2}']
)
def test_a_bad_line_imports_nothing(memory, line):
    Path("in.jsonl").write_text('{"role": "user", "content": "fine"}\n' + line)
    with pytest.raises(rlmc.Refused, match=r"Line 2 of in\.jsonl"):
        memory.import_messages("in.jsonl")
    assert len(memory) == 7


def test_delete_removes_a_conversation_and_nothing_else(memory):
    memory.search("puppy")
    memory.delete()
    assert not Path("talk").exists()
    rlmc.Store("corpus").close()
    with pytest.raises(rlmc.Refused, match="not a conversation"):
        rlmc.Memory("corpus")


def test_another_conversations_turn_is_not_taken_for_a_repeat():
    memory = rlmc.Memory("merged", embeddings=False)
    for day in ("2024-01-01", "2024-01-01", "2024-01-02"):
        message = {"role": "user", "speaker": None, "content": "Hi", "id": "#1", "time": day}
        Path("day.jsonl").write_text(json.dumps(message))
        memory.import_messages("day.jsonl")
    kept = [(turn["speaker"], turn["time"]) for turn in memory]
    assert kept == [("user", "2024-01-01"), ("user", "2024-01-02")]
