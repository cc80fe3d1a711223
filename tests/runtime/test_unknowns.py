"""A missing answer is never taken for "no"."""

import pytest

import rlmc
from rlmc.testing import fake_model

ROWS = [{"k": n, "g": n % 2, "t": f"t{n}"} for n in range(200)]
UNREADABLE = "neither"


def failing_on(*texts, answer=lambda text: True):
    return fake_model({"Fine?": lambda text: UNREADABLE if text in texts else answer(text)})


def fine(P):
    return P.rows().filter_llm("Fine? {t}")


def keys(result):
    assert not result.complete
    return [row["k"] for row in result.partial]


def unmatched(P):
    return P.rows().join(fine(P).select("k", hit="t"), on="k", how="left").where("hit is None")


def test_a_stopped_right_side_leaves_no_row_unmatched():
    options = {"model": failing_on(), "cache": False}
    result = rlmc.run(unmatched, ROWS, budget=rlmc.Budget(calls=2), **options)
    assert keys(result) == []
    assert any("may or may not be unmatched" in note for note in result.notes)
    streamed = []
    with pytest.raises(rlmc.Incomplete):
        streamed.extend(rlmc.stream(unmatched, ROWS, budget=rlmc.Budget(calls=2), **options))
    assert streamed == []


def test_a_failed_right_row_puts_only_its_own_key_in_doubt():
    model = failing_on("t3", answer=lambda text: text not in ("t5", "t7"))
    assert keys(rlmc.run(unmatched, ROWS, model=model)) == [5, 7]


def test_a_failed_right_row_whose_key_is_not_known_puts_every_key_in_doubt():
    def program(P):
        named = P.rows().map_llm("Fine? {t}", k=int).select("k", hit="t")
        return P.rows().join(named, on="k", how="left").where("hit is None")

    model = failing_on("t3", answer=lambda text: 1000)
    assert keys(rlmc.run(program, ROWS, model=model)) == []


@pytest.mark.parametrize(
    ("then", "certain"),
    [
        (lambda rows: rows.limit(4), [0, 1, 2]),
        (lambda rows: rows.limit(3), [0, 1, 2]),
        (lambda rows: rows.sort("k").limit(4), [0, 1, 2]),
        (lambda rows: rows.where("k > 1").distinct("g"), [2]),
        (lambda rows: rows.rank_llm("Lowest {k}", k=4), [0, 1, 2]),
    ],
)
def test_only_rows_that_are_sure_to_be_first_or_best_are_given(then, certain):
    rules = {"Fine?": lambda t: UNREADABLE if t == "t3" else True, "Lowest": lambda v: -v["k"]}
    result = rlmc.run(lambda P: then(fine(P)), ROWS[:20], model=fake_model(rules))
    assert [row["k"] for row in result.partial] == certain


def test_the_top_of_a_partial_aggregate_is_kept():
    def program(P):
        return fine(P).group_by("g").agg(n="count()").sort("n", descending=True).limit(1)

    assert rlmc.run(program, ROWS, model=failing_on("t3")).partial == [{"g": 0, "n": 100}]


def test_any_and_all_are_none_for_a_group_with_a_missing_row():
    def program(P):
        judged = P.rows().map_llm("Fine? {t}", ok=bool)
        return judged.group_by("g").agg(bad="any(not ok)", good="all(ok)", some="any(ok)")

    assert rlmc.run(program, ROWS, model=failing_on("t3")).partial == [
        {"g": 0, "bad": False, "good": True, "some": True},
        {"g": 1, "bad": None, "good": None, "some": True},
    ]


@pytest.mark.parametrize("calls", [1, 5, 15])
def test_a_stopped_resolve_invents_no_entities(calls):
    def program(P):
        return P.rows().resolve_llm("Same? {t}", candidates=59).using(pack=10)

    model = fake_model({"Same?": lambda a, b: a[-1] == b[-1]})
    cut = rlmc.run(program, ROWS[:60], model=model, budget=rlmc.Budget(calls=calls))
    assert cut.stopped == "calls"
    assert len({row["entity"] for row in cut.partial}) == len({k % 10 for k in keys(cut)})
    assert len({row["entity"] for row in rlmc.run(program, ROWS[:60], model=model).value}) == 10


def test_blank_cells_match_nothing_in_a_models_join_and_are_pointed_out_in_a_plain_one():
    rows = [{"name": name} for name in ("", " ", "Ann")]
    model = fake_model({"Same?": True})
    ask = "Same? {left.name} {right.name}"
    judged = rlmc.run(lambda P: P.rows().join_llm(P.rows(), ask), rows, model=model)
    assert judged.value == [{"left.name": "Ann", "right.name": "Ann"}]
    resolved = rlmc.run(lambda P: P.rows().resolve_llm("Same? {name}"), rows, model=model)
    assert [row["entity"] for row in resolved.value] == [None, None, 1]
    plain = rlmc.run(lambda P: P.rows().join(P.rows(), on="name"), rows)
    assert plain.value == rows
    assert all("blank" in result.notes[0] for result in (judged, resolved, plain))
    assert not rlmc.run(lambda P: P.rows().join(P.rows(), on="name"), rows[2:]).notes


def test_a_limit_is_excused_only_for_what_is_missing_under_an_aggregate():
    def totals(P):
        return P.rows().group_by("g").agg(n="count()", first="min(t)")

    for program in (
        lambda P: P.rows().join(totals(P), on="g").filter_llm("Fine? {t}").limit(1),
        lambda P: totals(P).filter_llm("Fine? {first}").limit(1),
        lambda P: totals(P).where("1 / g > 0").limit(1),
    ):
        assert keys(rlmc.run(program, ROWS, model=failing_on("t0"))) == []
