"""What a run says, or refuses, before it spends."""

import pytest

import rlmc
from tests.provider import Provider
from tests.word_counts import RULES


@pytest.fixture
def provider():
    with Provider(RULES) as running:
        yield running


def test_a_limit_does_not_excuse_a_resolve_that_cannot_fit(provider):
    def program(P):
        return P.documents().resolve_llm("The same? {text}").limit(3)

    texts = [f"row {n}" for n in range(400)]
    with pytest.raises(rlmc.Refused, match="79,800 pairs"):
        rlmc.run(program, texts, model=provider.model(), budget=rlmc.Budget(calls=3))


def test_rows_that_miss_a_pattern_are_pointed_out_before_any_spending(provider):
    def program(P):
        return P.lines().parse("{} on {day:%Y-%m-%d} {rest}").filter_llm("Long? {rest}")

    log = "up on 2024-01-01 fine\ndown on 2024.01.02 bad"
    [note] = rlmc.explain(program, log, model=provider.model()).notes
    assert "fails on 1 of the first 2 rows" in note and "{day:%Y-%m-%d}" in note
    assert rlmc.run(program, log, model=provider.model()).notes == [note]


def test_the_warning_of_a_dear_plan_gives_the_figure_that_explain_does(provider):
    def program(P):
        return P.documents().filter_llm("Long? {text}")

    rows = [f"row {n % 2500}" for n in range(10_000)]
    estimate = rlmc.explain(program, rows, model=provider.model()).estimate
    result = rlmc.run(program, rows, model=provider.model(), budget=rlmc.Budget(calls=1))
    assert f"about {estimate}" in result.notes[0]
