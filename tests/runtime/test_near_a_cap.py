"""What a run does when the budget is nearly spent."""

import pytest

import rlmc
from tests.provider import Provider, Reject
from tests.word_counts import PAGES, RULES, word_count


@pytest.fixture
def provider():
    with Provider(RULES) as running:
        yield running


@pytest.mark.parametrize("texts", [PAGES, ["".join(PAGES)]], ids=["rows", "one row"])
@pytest.mark.parametrize("cap", [{"usd": 0.012}, {"tokens": 40_000}])
def test_a_reduce_divides_steps_whose_worst_case_passes_the_cap(provider, texts, cap):
    result = rlmc.run(word_count, texts, model=provider.model(), budget=rlmc.Budget(**cap))
    assert result.value == "n=24000"


def test_a_rerun_does_not_pay_again_for_divided_steps(provider):
    first = rlmc.run(word_count, PAGES, model=provider.model(), budget=rlmc.Budget(tokens=20_000))
    assert first.stopped == "tokens" and first.usage.tokens > 12_000
    assert rlmc.run(word_count, PAGES, model=provider.model()).value == "n=24000"
    assert sorted(row for row in provider.rows if row.startswith("page")) == sorted(PAGES)


def test_one_row_that_is_too_dear_does_not_stop_the_rest(provider):
    texts = ["word " * 20_000, *(f"short row {n}" for n in range(300))]
    result = rlmc.run(
        lambda P: P.documents().filter_llm("Long? {text}").count(),
        texts,
        model=provider.model(),
        budget=rlmc.Budget(usd=0.02),
        concurrency=1,
    )
    assert (result.stopped, result.partial) == ("usd", 300)
    assert any("left out a long row" in note for note in result.notes)


def test_a_reasoning_model_keeps_whole_packs_near_a_cap(provider):
    result = rlmc.run(
        lambda P: P.documents().filter_llm("Long? {text}").count(),
        [f"short row {n}" for n in range(200)],
        model=provider.model("o3-mini"),
        budget=rlmc.Budget(usd=0.008),
    )
    assert (result.value, result.usage.calls) == (200, 4)


@pytest.mark.parametrize("calls", range(1, 12))
def test_a_stopped_reduce_gives_only_whole_groups(provider, calls):
    def by_book(P):
        return P.rows().reduce_llm("Count the words. {text}", by="book").using(pack=2)

    rows = [{"book": n // 5, "text": f"page {n}"} for n in range(15)]
    result = rlmc.run(by_book, rows, model=provider.model(), budget=rlmc.Budget(calls=calls))
    assert result.stopped == "calls"
    assert all(row["summary"] == "n=10" for row in result.partial)


def test_a_join_finishes_on_its_rows_when_the_provider_stops_the_run():
    def run_dry(call):
        if call.number:
            raise Reject(402, "insufficient_quota", "The balance is empty.")

    def program(P):
        digits = P["texts"].documents().map_llm("Last digit? {text}", digit=int)
        return digits.group_by("digit").agg(n="count()").join(P["digits"].rows(), on="digit")

    inputs = {"texts": [str(n) for n in range(100)], "digits": [{"digit": n} for n in range(10)]}
    with Provider({"Last digit?": lambda text: int(text[-1])}, before=run_dry) as provider:
        result = rlmc.run(program, inputs, model=provider.model(), concurrency=1)
    assert (result.stopped, result.partial) == (
        "provider",
        [{"digit": n, "n": 5} for n in range(10)],
    )
