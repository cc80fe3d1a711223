"""What `explain` foresees."""

import dspy
import pytest

import rlmc
from tests.provider import Provider
from tests.word_counts import PAGES, RULES, word_count


@pytest.fixture
def provider():
    with Provider(RULES) as running:
        yield running


def test_explain_knows_that_a_limit_saves_a_ranking_nothing(provider):
    def program(P, n: int):
        return P.documents().rank_llm("Best? {text}").distinct("text").limit(n)

    texts = [f"row {n}" for n in range(200)]
    one, whole = (
        rlmc.explain(program, texts, params={"n": n}, model=provider.model()) for n in (1, 200)
    )
    assert one.estimate == whole.estimate


def test_explain_counts_the_requests_for_a_row_that_a_reduce_splits(provider):
    texts = ["".join(PAGES)]
    estimate = rlmc.explain(word_count, texts, model=provider.model()).estimate
    assert estimate.calls == rlmc.run(word_count, texts, model=provider.model()).usage.calls == 3


def test_explain_names_rows_that_are_too_long_and_does_not_price_them(provider):
    def program(P):
        return P.documents().filter_llm("Long? {text}")

    model = provider.model(context=2000)
    explained = rlmc.explain(program, ["short", "word " * 3000], model=model)
    assert any("at least 1 row, too long" in note for note in explained.notes)
    assert explained.estimate == rlmc.explain(program, ["short"], model=model).estimate
    assert len(rlmc.run(program, ["short", "word " * 3000], model=model).failures) == 1


@pytest.mark.parametrize("most", [20, 4000])
def test_the_worst_is_never_below_the_likely(provider, most):
    model = rlmc.Model(dspy.LM("openai/sim", api_base=provider.url, max_tokens=most), price=(1, 8))

    def pairs(P):
        return P.documents().join_llm(P.documents(), "Long? {left.text} {right.text}")

    for program in (word_count, pairs):
        explained = rlmc.explain(program, [f"row {n}" for n in range(120)], model=model)
        for unit in ("calls", "input_tokens", "output_tokens", "usd"):
            assert getattr(explained.worst, unit) >= getattr(explained.estimate, unit) > 0
