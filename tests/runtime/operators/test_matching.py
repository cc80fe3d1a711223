"""Left, semi and anti joins by a model."""

import re

import pytest

import rlmc
from rlmc.testing import fake_model
from tests.provider import Provider, Reject

ASK = "Same? {left.t} {right.t}"
SAME = {"Same?": lambda a, b: a == b.lower()}
OURS = [{"t": "owl", "n": 1}, {"t": "cat", "n": 2}, {"t": " ", "n": 3}, {"t": "owl", "n": 4}]
THEIRS = [{"t": "OWL"}, {"t": "DOG"}, {"t": "Owl"}]


def join(then=lambda rows: rows, **options):
    return lambda P: then(P["a"].rows().join_llm(P["b"].rows(), ASK, **options))


def items(left, right):
    return {"a": [{"t": f"item {n}"} for n in left], "b": [{"t": f"ITEM {n}"} for n in right]}


def texts(rows):
    return [row.get("t") or row["left.t"] for row in rows]


@pytest.mark.parametrize("options", [{}, {"candidates": 2}, {"symmetric": True}])
def test_each_kind_gives_its_rows_in_order(options):
    def rows(how):
        program = join(how=how, **options)
        return rlmc.run(program, {"a": OURS, "b": THEIRS}, model=fake_model(SAME)).value

    assert rows("semi") == [OURS[0], OURS[3]]
    assert rows("anti") == [OURS[1], OURS[2]]
    assert [(row["left.n"], row["right.t"]) for row in rows("left")] == [
        *[(1, "OWL"), (1, "Owl"), (2, None), (3, None), (4, "OWL"), (4, "Owl")]
    ]


@pytest.mark.parametrize(("how", "expected"), [("semi", []), ("anti", OURS)])
def test_an_empty_right_side_costs_nothing(how, expected):
    result = rlmc.run(join(how=how), {"a": OURS, "b": []}, model=fake_model({}))
    assert result.value == expected and result.usage.calls == 0


@pytest.mark.parametrize(
    ("rule", "data", "options", "most"),
    [
        (SAME["Same?"], items(range(60), range(80)), {}, 0.6),
        (SAME["Same?"], items(range(100), range(200)), {"candidates": 10}, 0.9),
        (True, items(range(60), range(60)), {}, 0.3),
        (False, items(range(60), range(60)), {}, 1.15),
        (False, items(range(100), range(200)), {"candidates": 10}, 1.15),
    ],
)
def test_a_semi_join_costs_less_the_sooner_rows_match(rule, data, options, most):
    model = fake_model({"Same?": rule}, price=(1, 4))
    programs = [join(lambda r: r.using(pack=20), how=how, **options) for how in ("inner", "semi")]
    inner, semi = (rlmc.run(program, data, model=model, cache=False) for program in programs)
    assert texts(semi.value) == list(dict.fromkeys(texts(inner.value)))
    assert semi.usage.usd <= most * inner.usage.usd
    assert semi.usage.usd <= rlmc.explain(programs[1], data, model=model).worst.usd


def test_a_match_in_the_cache_settles_its_row_wherever_it_stands():
    model = fake_model(SAME, price=(1, 4))
    rlmc.run(join(how="semi"), items(range(9), range(9)), model=model)
    more = items(range(9), range(300, -1, -1))
    assert rlmc.explain(join(how="anti"), more, model=model).estimate.calls == 0
    result = rlmc.run(join(how="anti"), more, model=model)
    assert result.value == [] and result.usage.calls == 0


def refusing(*pair):
    def before(call):
        if set(pair) <= set(call.rows):
            raise Reject(400, "content_filter", "The content was filtered.")

    return before


@pytest.mark.parametrize("on_error", ["fail", "null"])
@pytest.mark.parametrize(
    ("how", "expected"), [("anti", ["elk"]), ("semi", ["owl"]), ("left", ["owl", "elk"])]
)
def test_a_row_with_a_failed_pair_and_no_match_is_not_called_unmatched(how, expected, on_error):
    data = {"a": [{"t": "owl"}, {"t": "cat"}, {"t": "elk"}], "b": THEIRS[:2]}
    program = join(lambda rows: rows.using(on_error=on_error), how=how)
    with Provider(SAME, before=refusing("cat", "DOG")) as provider:
        result = rlmc.run(program, data, model=provider.model())
    assert texts(result.partial) == expected and result.complete == (on_error == "null")
    assert [failure.row for failure in result.failures] == [{"left.t": "cat", "right.t": "DOG"}]
    assert how == "semi" or any("may or may not be unmatched" in note for note in result.notes)


def test_a_failed_pair_does_not_matter_to_a_row_that_has_a_match():
    with Provider(SAME, before=refusing("owl", "DOG")) as provider:
        result = rlmc.run(join(how="anti"), {"a": OURS[:2], "b": THEIRS}, model=provider.model())
    assert result.value == [OURS[1]]


@pytest.mark.parametrize("how", ["semi", "anti", "left"])
def test_under_any_cap_every_row_given_is_right_and_a_rerun_finishes(how):
    data, model = items(range(0, 60, 2), range(0, 90, 3)), fake_model(SAME)
    program = join(lambda rows: rows.using(pack=10), how=how, candidates=30)
    whole = rlmc.run(program, data, model=model, cache=False)
    for _ in range(whole.usage.calls + 1):
        result = rlmc.run(program, data, model=model, budget=rlmc.Budget(calls=1))
        assert all(row in whole.value for row in result.partial)
        if result.complete:
            break
    assert result.value == whole.value


def test_a_missing_right_row_puts_only_its_own_key_in_doubt():
    def program(P):
        right = P.rows().filter_llm("Fine? {t}")
        return P.rows().join_llm(right, ASK, on="k", how="anti")

    rows = [{"k": n, "t": f"t{n}"} for n in range(6)]
    rules = SAME | {"Fine?": lambda t: "neither" if t == "t3" else t != "t5"}
    assert rlmc.run(program, rows, model=fake_model(rules)).partial == [rows[5]]


def test_a_limit_stops_an_anti_join_and_a_stream_gives_its_rows():
    data, model = items(range(500), range(0, 20, 2)), fake_model(SAME)
    result = rlmc.run(join(lambda rows: rows.limit(3), how="anti"), data, model=model)
    assert texts(result.value) == ["item 1", "item 3", "item 5"] and result.usage.calls == 1
    streamed = rlmc.stream(join(how="semi"), items(range(9), [4, 7]), model=model)
    assert texts(streamed) == ["item 4", "item 7"]


def test_with_candidates_the_result_says_what_unmatched_means():
    program = join(how="anti", candidates=1)
    [said] = rlmc.run(program, {"a": OURS, "b": THEIRS}, model=fake_model(SAME)).approximations
    assert said["message"].endswith("A row is unmatched only among those.")


@pytest.mark.parametrize(
    ("program", "fix"),
    [
        (join(how="anti", best=True), "Leave out best"),
        (join(how="semi", best=True), "Leave out best"),
        (join(best=True, symmetric=True), "Leave out symmetric"),
        (join(best=3), "True or False"),
        (join(how="outer"), "sides swapped"),
        (join(how="Left"), "'inner', 'left', 'semi' or 'anti'"),
        (join(similar="meaning"), "Add candidates=10"),
        (join(similar="sound", candidates=3), "'spelling' or 'meaning'"),
        (lambda P: P["a"].rows().resolve_llm("Same? {t}", similar="meaning"), "Add candidates"),
        (join(lambda rows: rows.using(cheap="x/y", recall=0.9), how="anti"), "an inner join_llm"),
        (join(lambda rows: rows.using(cheap="x/y", recall=0.9), best=True), "an inner join_llm"),
    ],
)
def test_a_senseless_mix_is_refused_with_the_line_and_the_fix(program, fix):
    with pytest.raises(rlmc.Refused, match=rf"test_matching.py:\d+: .*{re.escape(fix)}"):
        rlmc.run(program, {"a": OURS, "b": THEIRS}, model=fake_model({}))
