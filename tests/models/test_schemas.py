"""Labels in any spelling and at any depth, and dicts on the wire."""

import enum
import json
import unicodedata
from typing import Any, Literal

import pydantic
import pytest

import rlmc
from tests.provider import Provider, text_of

Topic = Literal["billing", "café", "kapalı"]


class Mood(enum.Enum):
    GLAD = "glad"
    SAD = "sad"


class Note(pydantic.BaseModel):
    mood: Mood | None
    words: str = ""
    counts: dict[Mood, int] = {}
    replies: list["Note"] = []


def ask(kind, said, examples=()):
    def program(P):
        return P.lines().map_llm("Say. {text}", it=kind).using(examples=examples)

    with Provider({"Say": lambda _: {"it": said}}) as provider:
        return rlmc.run(program, "row", model=provider.model()), provider.calls[0].body


@pytest.mark.parametrize(
    ("kind", "said", "meant"),
    [
        (Topic, unicodedata.normalize("NFD", "CAFÉ"), "café"),
        (Topic, "KAPALI", "kapalı"),
        *[(Topic, f"billing{stop}", "billing") for stop in "。．।۔።։"],
        (Topic, "「billing」。", "billing"),
        (Literal["é", "É"], "E\u0301", "É"),
        (bool, "Yes。", True),
        (int, "12。", 12),
        (Topic | None, "Billing.", "billing"),
        (Topic | None, None, None),
        (Topic | Mood, "SAD", Mood.SAD),
        (Topic | str, "Billing.", "Billing."),
        (list[Topic], ["BILLING", "Cafe\u0301"], ["billing", "café"]),
        (tuple[str, Topic], ["Billing", "Billing"], ("Billing", "billing")),
        (dict[str, list[Mood]], {"Sad": ["Sad"]}, {"Sad": [Mood.SAD]}),
        (
            Note,
            {"mood": "Glad", "words": "Glad", "replies": [{"mood": "SAD", "counts": {"Sad": 1}}]},
            Note(mood="glad", words="Glad", replies=[Note(mood="sad", counts={"sad": 1})]),
        ),
        (dict[str, int], [{"key": "a", "value": 1}], {"a": 1}),
        (dict[str, int], [], {}),
        (dict[int, Mood] | None, [{"key": 7, "value": "SAD"}], {7: Mood.SAD}),
        (list[dict[str, Any]], [[{"key": "a", "value": [1]}]], [{"a": [1]}]),
        (dict[str, str], {"key": "a", "value": "b"}, {"key": "a", "value": "b"}),
    ],
)
def test_what_is_accepted(kind, said, meant):
    assert ask(kind, said)[0].value[0]["it"] == meant


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        (Topic, "billing?"),
        (Topic, "cafe"),
        (Literal["us", "US"] | None, "Us"),
        (list[Topic], ["bill"]),
        (dict[str, int], [{"key": "a", "value": 1}, {"key": "a", "value": 2}]),
    ],
)
def test_nothing_is_guessed(kind, said):
    result, _ = ask(kind, said)
    assert result.partial == [] and len(result.failures) == 1


def test_a_dict_is_asked_for_as_entries_and_examples_show_them():
    _, body = ask(dict[str, int], [], [{"text": "a a", "it": {"a": 2}}])
    sent = body["response_format"]["json_schema"]
    entry = sent["schema"]["properties"]["rows"]["items"]["properties"]["it"]["items"]
    assert entry["properties"] == {"key": {"type": "string"}, "value": {"type": "integer"}}
    assert sent["strict"] and '[{"key":string,"value":integer},...]' in text_of(body["messages"][0])
    [shown] = json.loads(text_of(body["messages"][2]))["rows"]
    assert shown["it"] == [{"key": "a", "value": 2}]
