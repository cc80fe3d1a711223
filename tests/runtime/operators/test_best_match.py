"""join_llm(best=True)."""

import random

import pytest

import rlmc
from rlmc.testing import fake_model
from tests.provider import Provider
from tests.runtime.operators.test_matching import ASK, items, join, refusing


def closeness(a, b):
    """Numbers that end alike match, and the nearer the better."""
    x, y = int(a.split()[1]), int(b.split()[1])
    return 0 if (x - y) % 10 else 1 / (1 + abs(x - y - 0.5))


RULES = {"Same?": closeness}


def chosen(rows):
    return [(row["left.t"], row["right.t"]) for row in rows]


def expected(data, allowed=lambda a, b: True):
    pairs = []
    for a in (row["t"] for row in data["a"]):
        options = [row["t"] for row in data["b"] if allowed(a, row["t"])]
        best = max(options, key=lambda b: closeness(a, b))
        pairs += [(a, best)] if closeness(a, best) else []
    return pairs


@pytest.mark.parametrize("pack", [None, 1, 2, 7])
def test_the_best_is_found_among_more_rows_than_fit_a_request(pack):
    data = items(range(5, 600, 67), range(0, 30 if pack else 1400, 2))
    program = join(lambda rows: rows.using(pack=pack), best=True)
    with Provider(RULES) as provider:
        assert chosen(rlmc.run(program, data, model=provider.model()).value) == expected(data)


def test_long_rows_are_divided_to_fit_a_small_context():
    data = items(range(3), range(40))
    data["b"] = [{"t": row["t"] + " word" * 150} for row in data["b"]]
    data["a"][0]["t"] += " word" * 900
    with Provider(RULES, context=2000) as provider:
        result = rlmc.run(join(best=True), data, model=provider.model(context=2000))
    assert chosen(result.value) == expected(data)
    assert {call.status for call in provider.calls} == {200}


@pytest.mark.parametrize(
    ("on", "allowed"),
    [
        ("left.t.upper() != right.t", lambda a, b: a.upper() != b),
        ("len(left.t) == len(right.t)", lambda a, b: len(a) == len(b)),
        ("left.t.upper() < right.t", lambda a, b: a.upper() < b),
    ],
)
def test_each_row_chooses_only_among_what_on_allows_it(on, allowed):
    data = items(range(0, 90, 3), range(320))
    with Provider(RULES) as provider:
        result = rlmc.run(join(best=True, on=on), data, model=provider.model())
    assert chosen(result.value) == expected(data, allowed) and len(provider.calls) <= 3


def test_a_left_join_keeps_each_row_once_and_equal_partners_give_way_to_the_first():
    data = items([1, 2, 1], [11, 21, 11])
    data["b"] = [row | {"id": at} for at, row in enumerate(data["b"])]
    rows = rlmc.run(join(best=True, how="left"), data, model=fake_model(RULES)).value
    assert [(row["left.t"], row["right.id"]) for row in rows] == [
        *[("item 1", 0), ("item 2", None), ("item 1", 0)]
    ]


@pytest.mark.parametrize("options", [{}, {"candidates": 10}])
def test_the_order_of_the_input_changes_neither_a_tie_nor_the_cache(options):
    words = [f"{random.Random(n).random():.12f}" for n in range(440)]
    data = {"a": [{"t": w} for w in words[:40]], "b": [{"t": w} for w in words[40:]]}
    model = fake_model({"Same?": lambda a, b: a[-1] == b[-1]})
    first = rlmc.run(join(best=True, **options), data, model=model)
    again = rlmc.run(join(best=True, **options), {k: v[::-1] for k, v in data.items()}, model=model)
    assert again.value == first.value[::-1] and again.usage.calls == 0
    assert rlmc.explain(join(best=True, **options), data, model=model).estimate.calls == 0


def test_a_new_right_row_is_paid_for_with_its_own_group_alone():
    model = fake_model({"Same?": lambda a, b: a == b.lower()})
    first = rlmc.run(join(best=True), items(range(5), range(1, 900)), model=model)
    second = rlmc.run(join(best=True), items(range(5), range(900)), model=model)
    assert len(second.value) == 5 and second.usage.calls == 1 < first.usage.calls


@pytest.mark.parametrize(("right", "options"), [(90, {}), (300, {}), (700, {"candidates": 10})])
def test_it_costs_little_more_than_a_plain_join_even_with_many_weak_matches(right, options):
    data = items(range(40), range(right))
    exact, weak = (
        fake_model({"Same?": r}, (1, 4)) for r in (lambda a, b: a == b.lower(), closeness)
    )
    told = rlmc.explain(join(best=True, **options), data, model=weak)
    best = rlmc.run(join(best=True, **options), data, model=weak).usage.usd
    assert best <= 1.3 * rlmc.run(join(**options), data, model=exact).usage.usd
    assert 0.6 * best <= told.estimate.usd <= 1.2 * best <= 1.2 * told.worst.usd


def test_a_filter_on_the_partner_is_not_a_choice_among_fewer():
    program = join(lambda rows: rows.where("right.t != 'ITEM 1'"), best=True)
    result = rlmc.run(program, items([1, 2], [1, 2, 11]), model=fake_model(RULES))
    assert chosen(result.value) == [("item 2", "ITEM 2")]


def test_no_partner_is_called_best_while_a_rival_is_unjudged():
    data = items([1, 2], [1, 2, 11, 12, 21, 22])
    program = join(lambda rows: rows.using(pack=2), best=True, how="left", candidates=6)
    with Provider(RULES, before=refusing("item 1", "ITEM 21")) as provider:
        result = rlmc.run(program, data, model=provider.model())
    assert chosen(result.partial) == [("item 2", "ITEM 2")]
    assert [failure.row for failure in result.failures] == [{"left.t": "item 1"}]
    assert any("may or may not be the best" in note for note in result.notes)
    for calls in range(1, 5):
        cut = rlmc.run(program, data, model=fake_model(RULES), budget=rlmc.Budget(calls=calls))
        assert set(chosen(cut.partial)) <= set(expected(data))


def test_no_partner_is_called_best_while_a_right_row_is_missing():
    def program(P):
        return P["a"].rows().join_llm(P["b"].rows().filter_llm("Fine? {t}"), ASK, best=True)

    model = fake_model(RULES | {"Fine?": lambda t: t != "ITEM 1" or "neither"})
    assert rlmc.run(program, items([1], [1, 11]), model=model).partial == []


@pytest.mark.parametrize(("wrong", "why"), [("R1 R2", "several"), ("R2", "not among those")])
def test_a_choice_that_was_not_offered_is_asked_again_with_the_reason(wrong, why):
    def after(call):
        if call.number == 0:
            call.reply = call.reply.replace("L1 R1", f"L1 {wrong}")

    data = items([1, 22], [1, 22])
    with Provider(RULES, after=after) as provider:
        program = join(best=True, on="len(left.t) == len(right.t)")
        assert chosen(rlmc.run(program, data, model=provider.model()).value) == expected(data)
    assert why in provider.calls[1].prompt


def test_examples_are_shown_as_choices():
    examples = [{"left.t": "a", "right.t": b, "match": b == "A"} for b in "AB"]
    with Provider(RULES) as provider:
        program = join(lambda rows: rows.using(examples=examples), best=True)
        rlmc.run(program, items([1], [1]), model=provider.model())
    assert 'R1 "A"\nL1 R1\nL1 "a"\nR1 "B"\nL1 none' in provider.calls[0].prompt


def test_the_embedded_model_is_refused():
    with pytest.raises(rlmc.Refused, match=r"\.py:\d+: .*cannot choose the best"):
        rlmc.run(join(best=True), items([1], [1]))
