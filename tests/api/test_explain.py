"""What `explain` foresees."""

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
