"""A reduce asks for no more steps than it needs."""

import pytest

import rlmc
from tests.provider import Provider
from tests.word_counts import PAGES, RULES


@pytest.fixture
def provider():
    with Provider(RULES) as running:
        yield running


def test_a_limit_stops_a_grouped_reduce(provider):
    def program(P):
        return P.documents().reduce_llm("Count the words. {text}", by="text").limit(2)

    result = rlmc.run(program, [f"row {n}" for n in range(200)], model=provider.model())
    assert (len(result.value), result.usage.calls) == (2, 2)


def test_a_reduce_whose_answers_do_not_shrink_gives_up_early():
    with Provider({"List": " ".join}) as provider:
        program = rlmc.program(lambda P: P.documents().reduce_llm("List them all. {text}"))
        result = rlmc.run(program, PAGES, model=provider.model())
    assert "too long to combine" in result.failures[0].error
    assert sum(call.finish == "stop" for call in provider.calls) <= 6


def test_every_step_of_a_grouped_reduce_knows_its_group():
    def program(P):
        return P.rows().reduce_llm("What is said about {theme}? {text}", by="theme")

    rows = [
        {"theme": theme, "text": f"Remark {n}"} for theme in ("ACTING", "PLOT") for n in range(60)
    ]
    with Provider({"What is said": "a summary"}) as provider:
        rlmc.run(program, rows, model=provider.model())
    named = [("ACTING" in call.prompt, "PLOT" in call.prompt) for call in provider.calls]
    assert sorted(named) == [(False, True)] * 3 + [(True, False)] * 3
