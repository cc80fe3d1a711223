"""DSPy signatures as instructions, and reasoning before an answer."""

import json
from typing import Literal

import dspy
import pytest

import rlmc
from rlmc.testing import fake_model
from tests.provider import Provider


class Spam(dspy.Signature):
    """Judge this message."""

    text: str = dspy.InputField(desc="an SMS")
    spam: bool = dspy.OutputField(desc="nobody asked for it")


class Same(dspy.Signature):
    """Are they the same bird?"""

    left_name: str = dspy.InputField(desc="in capitals")
    right_name: str = dspy.InputField()
    same: bool = dspy.OutputField()


class Total(dspy.Signature):
    """Add them up."""

    text: list[str] = dspy.InputField()
    total: int = dspy.OutputField()


MESSAGES = rlmc.query(["prize!", "lunch?"])
RULES = {
    "Judge": lambda text: "prize" in text,
    "same bird": lambda a, b: a.lower() == b,
    "Add them": lambda values: sum(v["total"] if isinstance(v, dict) else int(v) for v in values),
}


def test_a_filter_sends_all_that_its_signature_says():
    with Provider(RULES) as provider:
        found = MESSAGES.filter_llm(Spam).select("text").collect(model=provider.model())
    assert found == [{"text": "prize!"}]
    assert "text: an SMS\nspam: nobody asked for it (answer yes" in provider.calls[0].prompt


@pytest.mark.parametrize(
    "signature", [Same, dspy.Signature("name, bird -> same: bool", "same bird")]
)
def test_a_join_finds_each_input_on_its_side(signature):
    left = rlmc.query([{"name": "OWL"}, {"name": "WREN"}])
    right = rlmc.query([{"name": "wren", "bird": "wren"}])
    with Provider(RULES) as provider:
        found = left.join_llm(right, signature).select("left.name").collect(model=provider.model())
    assert found == [{"left.name": "WREN"}]
    assert "name: the L row's name" in provider.calls[0].prompt


def test_a_reduce_takes_its_outputs_from_the_signature():
    query = rlmc.query([{"k": n % 2, "text": str(n)} for n in range(120)]).reduce_llm(Total, by="k")
    assert query.collect(model=fake_model(RULES)) == [
        {"k": 0, "total": 3540},
        {"k": 1, "total": 3600},
    ]


def test_a_filters_question_outlives_a_tuned_instruction():
    program = rlmc.program(lambda P: P.lines().filter_llm(Spam))
    [predictor] = program.predictors()
    predictor.signature = predictor.signature.with_instructions("Judge it with care.")
    with Provider(RULES) as provider:
        rlmc.run(program, "prize", model=provider.model())
    assert "with care.\ntext: an SMS\nspam: nobody asked for it" in provider.calls[0].prompt


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda q: q.filter_llm(Total), "one output, a bool"),
        (lambda q: q.join_llm(q, dspy.Signature("a, b, c -> same: bool")), "which side"),
        (
            lambda q: q.join_llm(q, dspy.Signature("left_text -> same: bool")).collect(),
            "only the left",
        ),
        (lambda q: q.rank_llm(Spam), "as text, not"),
        (lambda q: q.map_llm(dspy.ChainOfThought(Spam)), r"using\(reasoning=True\)"),
        (lambda q: q.join_llm(q, Same).using(reasoning=True), "no place for reasoning"),
        (lambda q: q.rank_llm("Best? {text}").using(reasoning=True), "no place for reasoning"),
        (lambda q: q.filter_llm(Spam).using(reasoning="yes"), "True or False"),
        (lambda q: q.filter_llm(Spam).using(reasoning=True).explain(), "cannot reason"),
    ],
)
def test_what_cannot_work_is_refused(build, message):
    with pytest.raises(rlmc.Refused, match=message):
        build(MESSAGES)


def reasoned(text):
    return {"reasoning": f"It says {text}", "spam": "prize" in text, "keep": "prize" in text}


@pytest.mark.parametrize(
    "ask",
    [
        lambda q: q.filter_llm(Spam).using(reasoning=True),
        lambda q: q.map_llm(Spam).using(reasoning=True).where("spam"),
        lambda q: q.map_llm(Spam, reasoning=str).using(reasoning=True).where("spam"),
    ],
)
def test_reasoning_comes_first_though_nothing_reads_it(ask):
    with Provider({"Judge": reasoned}) as provider:
        assert ask(MESSAGES).count().collect(model=provider.model()) == 1
    [call] = provider.calls
    assert "step by step" in call.prompt
    assert list(json.loads(call.reply)["rows"][0])[:2] == ["id", "reasoning"]


def test_reasoning_is_a_column_only_if_it_is_declared():
    model, first = fake_model({"Judge": reasoned}), MESSAGES.select("text").limit(1)
    hidden = first.map_llm(Spam).using(reasoning=True)
    assert hidden.collect(model=model) == [{"text": "prize!", "spam": True}]
    shown = first.map_llm(Spam, reasoning=str).using(reasoning=True)
    assert shown.collect(model=model)[0]["reasoning"] == "It says prize!"


def test_an_answer_without_reasoning_is_asked_again():
    def skip_it(call):
        if call.number == 0:
            call.reply = '{"rows":[{"id":1,"keep":false},{"id":2,"keep":true}]}'

    with Provider({"Judge": reasoned}, after=skip_it) as provider:
        query = MESSAGES.filter_llm(Spam).using(reasoning=True).select("text")
        assert query.collect(model=provider.model()) == [{"text": "prize!"}]


def test_reasoning_is_priced_and_cached_apart():
    plain, model = MESSAGES.filter_llm(Spam), fake_model(RULES)
    reasoning = plain.using(reasoning=True)
    dear, cheap = (query.explain(model=model).estimate for query in (reasoning, plain))
    assert dear.output_tokens > 3 * cheap.output_tokens
    assert [q.run(model=model).usage.calls for q in (plain, reasoning, reasoning)] == [1, 1, 0]


def test_examples_show_where_reasoning_goes():
    examples = [
        {"text": "win", "keep": True, "reasoning": "A lure."},
        {"text": "hi", "keep": False},
    ]
    with Provider({"Judge": reasoned}) as provider:
        query = MESSAGES.filter_llm(Spam).using(reasoning=True, examples=examples)
        query.collect(model=provider.model())
    assert '"reasoning":"A lure.","keep":true' in provider.calls[0].prompt
    assert '"reasoning":"(left out of this example)","keep":false' in provider.calls[0].prompt


def test_a_reduce_can_reason_and_a_reasoning_step_can_be_tuned():
    model = fake_model({"Sum up": " ".join, "Kind": lambda text: text[0]})
    words = rlmc.query(["owl", "heron"])
    assert (
        words.reduce_llm("Sum up {text}").using(reasoning=True).collect(model=model) == "owl heron"
    )

    def kinds(P):
        return P.rows().map_llm("Kind? {text}", kind=Literal["a", "b"]).using(reasoning=True)

    table = [{"text": f"{k}{n}", "kind": k} for n in range(10) for k in "ab"]
    assert rlmc.tune(kinds, table, model=model).before.value == 1
