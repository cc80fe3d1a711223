"""Each rule's plans, and what the optimizer saves on the wire."""

import inspect
import random
import re
import threading
from pathlib import Path

import pytest

import rlmc
from rlmc.planner.rules import RULES
from rlmc.testing import fake_model
from tests.provider import Provider

FIXTURES = [
    pytest.param(file.stem, *case.strip().split("\n", 2)[1:], id=f"{file.stem}-{number}")
    for file in sorted(Path(__file__).with_name("plans").glob("*.txt"))
    for number, case in enumerate(file.read_text(encoding="utf-8").split("\n\n"), 1)
]
TABLE = [{"k": n % 7, "t": f"row {n}", "long": f"{n}" + " word" * 300} for n in range(100)]


@pytest.mark.parametrize(("rule", "source", "expected"), FIXTURES)
def test_plan_fixtures(rule, source, expected):
    """A fixture is a comment, a program, and the plan that it should get."""

    def plan(**options):
        def program(P):
            return eval(source, {"R": P.rows()})

        return rlmc.explain(program, TABLE, model=fake_model({}, (1, 8)), **options)

    assert re.sub(r"  +(~|up to |\d).*", "", plan().plan) == expected
    assert not any(text.startswith(rule) for text in plan(disable=[rule]).rewrites)


@pytest.mark.parametrize("name", RULES)
def test_each_rule_shows_a_before_and_after(name):
    """tests/test_docstrings.py runs it."""
    assert f'>>> rewrite("{name}", ' in inspect.getmodule(RULES[name].apply).__doc__


def test_a_limit_pulls_only_what_it_needs_and_the_same_each_time():
    def program(P):
        return P.documents().filter_llm("Tenth? {text}").filter_llm("Any? {text}").limit(5)

    with Provider({"Tenth?": lambda text: text.endswith("0"), "Any?": True}) as provider:
        texts = [f"row {n}" for n in range(2000)]
        first, second = (rlmc.run(program, texts, model=provider.model()) for _ in range(2))
    assert [row["text"] for row in first.value] == texts[:50:10]
    assert len(provider.rows) < 200 and (second.value, second.usage.calls) == (first.value, 0)


def test_the_more_selective_filter_goes_first():
    def program(P):
        return P.documents().filter_llm("Any? {text}").filter_llm("Tenth? {text}").count()

    with Provider({"Tenth?": lambda text: text.endswith("0"), "Any?": True}) as provider:
        assert (
            rlmc.run(program, [f"r{n}" for n in range(2000)], model=provider.model()).value == 200
        )
    assert len(provider.rows) < 2400


def test_a_later_operator_starts_early_with_full_packs():
    second_started = threading.Event()

    def before(call):
        if "Size?" in call.prompt:
            second_started.set()
        elif "r999" in call.rows:
            assert second_started.wait(20)

    def program(P):
        return P.documents().filter_llm("Even? {text}").map_llm("Size? {text}", n=int)

    with Provider({"Even?": lambda t: int(t[1:]) % 2 == 0, "Size?": len}, before) as provider:
        assert rlmc.run(program, [f"r{n}" for n in range(1000)], model=provider.model()).complete
    assert {len(call.rows) for call in provider.calls} == {50}


def test_independent_branches_run_together():
    both = threading.Barrier(2, timeout=20)

    def program(P):
        return {name: P.lines().filter_llm(name + "? {text}").count() for name in "AB"}

    with Provider({"A?": True, "B?": False}, lambda _: both.wait()) as provider:
        result = rlmc.run(program, "x", model=provider.model())
    assert result.value == {"A": 1, "B": 0} and result.usage.calls == 2


def same(a, b):
    return a.split()[-1] == b.split()[-1]


def pairs(**options):
    def program(P):
        return P.documents().join_llm(P.documents(), "Same? {left.text} {right.text}", **options)

    return program


def test_a_symmetric_join_pays_for_about_half():
    texts, model = [f"item {n} {n % 2}" for n in range(160)], fake_model({"Same?": same})
    full, half = (rlmc.run(pairs(symmetric=s), texts, model=model) for s in (False, True))
    assert full.value == half.value and len(full.value) == 160 * 80
    assert half.usage.tokens < 0.7 * full.usage.tokens


def test_a_limit_stops_a_join_early():
    texts = [f"item {n} {n % 2}" for n in range(1000)]
    result = rlmc.run(lambda P: pairs()(P).limit(10), texts, model=fake_model({"Same?": same}))
    assert [row["right.text"] for row in result.value] == texts[:20:2] and result.usage.calls <= 2


@pytest.mark.parametrize("on", [None, "left.text != right.text"])
def test_candidates_find_similar_rows_and_say_so(on):
    dice = random.Random(1)
    codes = ["".join(dice.choices("abcdefghijklmnop", k=8)) for _ in range(300)]
    texts = [f"{kind} {code}" for kind in ("new", "used") for code in codes]
    result = rlmc.run(pairs(candidates=2, on=on), texts, model=fake_model({"Same?": same}))
    assert len(result.value) == (600 if on else 1200) and result.usage.calls < 20
    assert result.approximations[0]["kind"] == "candidates"


def test_an_all_pairs_join_that_cannot_fit_is_refused_with_its_price():
    options = {"model": fake_model({}, (1, 8)), "budget": rlmc.Budget(usd=0.5)}
    with pytest.raises(rlmc.Refused, match=r"9,000,000 pairs.*\$\d.*candidates=10"):
        rlmc.run(pairs(), [f"item {n}" for n in range(3000)], **options)


@pytest.mark.parametrize(("k", "most"), [(None, 4000), (5, 1200)])
def test_ranking_needs_few_comparisons(k, most):
    numbers = [str(n) for n in random.Random(0).sample(range(300), 300)]
    with Provider({"Largest": int}) as provider:
        program = lambda P: P.documents().rank_llm("Largest {text}", k=k)  # noqa: E731
        result = rlmc.run(program, numbers, model=provider.model())
    assert [int(row["text"]) for row in result.value] == list(range(299, -1, -1))[:k]
    assert len(provider.rows) < most


def test_resolve_joins_chains_of_matches():
    def program(P):
        return P.documents().resolve_llm("Near? {text}", candidates=3)

    model = fake_model({"Near?": lambda a, b: abs(int(a) - int(b)) == 1})
    result = rlmc.run(program, ["1", "7", "3", "2", "7"], model=model)
    assert [row["entity"] for row in result.value] == [1, 2, 1, 1, 2]


def test_explain_is_close_allows_for_the_cache_and_sends_nothing():
    def program(P):
        return P.rows().filter_llm("Any? {t}").where("k < 3").count()

    rows = [{"k": n % 7, "t": f"row number {n % 1400}"} for n in range(2800)]
    with Provider({"Any?": True}) as provider:
        before = rlmc.explain(program, rows, model=provider.model())
        assert not provider.calls
        result = rlmc.run(program, rows, model=provider.model())
        after = rlmc.explain(program, rows, model=provider.model())
    assert before.estimate.usd == pytest.approx(result.usage.usd, rel=0.05)
    assert before.estimate.calls == result.usage.calls and before.worst.usd > result.usage.usd
    assert after.estimate == rlmc.Usage() and "Saves about $" in before.rewrites[0]
    assert "12 requests" in result.plan and "600 cache hits" in result.plan
    assert before.mermaid.startswith("flowchart TD") and "<" not in before.mermaid.replace(
        "<br>", ""
    )
