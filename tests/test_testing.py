"""`fake_model` answers from a request's form and items, whatever the prompt's wording."""

import asyncio
from typing import Literal

import pytest

import rlmc
from rlmc.models.forms.chat import ChatForm
from rlmc.runtime.prompting import prompts
from rlmc.runtime.session import Session
from rlmc.runtime.stats import Stats
from rlmc.testing import fake_model
from tests.provider import PRICE, Provider

TEXTS = ["a", "bbb", "cc"]
RULES = {
    "Odd?": lambda text: len(text) % 2 == 1,
    "Describe.": lambda text: {"id": len(text), "letters": {text[0]: len(text)}},
    "Size?": lambda text: "big" if text[1:] else "small",
    "Longer?": lambda a, b: len(a) > len(b),
    "Longest first.": len,
    "Join them.": "+".join,
}


def everything(P):
    rows = P.documents().select("text")
    sized = rows.map_llm("Size? {text}", size=Literal["big", "small"])
    return {
        "filter": rows.filter_llm("Odd? {text}"),
        "fused": sized.map_llm("Describe. {text}", id=int, letters=dict[str, int]).limit(1),
        "join": rows.join_llm(rows, "Longer? {left.text} {right.text}").count(),
        "rank": rows.rank_llm("Longest first. {text}"),
        "reduce": rows.reduce_llm("Join them. {text}"),
    }


def subclasses(form):
    return [each for below in form.__subclasses__() for each in [below, *subclasses(below)]]


def test_the_wording_of_a_form_does_not_matter(monkeypatch):
    for form in subclasses(ChatForm):
        monkeypatch.setattr(form, "rules", lambda _: "Réponds.")
    assert rlmc.run(everything, TEXTS, model=fake_model(RULES)).value == {
        "filter": [{"text": "a"}, {"text": "bbb"}],
        "fused": [{"text": "a", "size": "small", "id": 1, "letters": {"a": 1}}],
        "join": 3,
        "rank": [{"text": "bbb"}, {"text": "cc"}, {"text": "a"}],
        "reduce": "a+bbb+cc",
    }


def test_it_writes_what_a_model_that_reads_the_wire_would():
    def program(P):
        return {name: query for name, query in everything(P).items() if name != "fused"}

    with Provider(RULES) as provider:
        real = rlmc.run(program, TEXTS, model=provider.model())
    fake = rlmc.run(program, TEXTS, model=fake_model(RULES, PRICE))
    assert (fake.value, fake.usage.output_tokens) == (real.value, real.usage.output_tokens)


def test_a_phrase_may_hold_a_slot_and_a_bad_answer_fails_its_row():
    model = fake_model({"Is {text} big?": lambda text: "maybe" if text == "a" else True})
    result = rlmc.run(lambda P: P.documents().filter_llm("Is {text} big?"), TEXTS, model=model)
    assert [row["text"] for row in result.partial] == ["bbb", "cc"]
    assert "'maybe' is not one of" in result.failures[0].error


@pytest.mark.parametrize(("start", "count"), [("Last? ", 1), ("Last? ", 9), ("Last?\n" * 40, 9)])
def test_prompts_alone_packed_and_in_a_shared_template(start, count):
    async def ask():
        async with Session(model=fake_model({"Last?": lambda text: text[-1]})) as session:
            return await prompts(session, [f"{start}{n}" for n in range(count)], Stats())

    assert asyncio.run(ask()) == [{"answer": str(n)} for n in range(count)]
