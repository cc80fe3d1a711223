"""Every kind of plain join."""

import pytest

import rlmc
from rlmc.testing import fake_model

OURS = [{"k": 1, "a": "x"}, {"k": 2, "a": "y"}, {"k": None, "a": "z"}, {"k": 1, "a": "w"}]
THEIRS = [{"k": 3, "b": "p"}, {"k": 1, "b": "q"}, {"k": None, "b": "r"}, {"k": 1, "b": "s"}]


def joined(how, on="k", then=lambda rows: rows, a=OURS, b=THEIRS):
    def program(P):
        return then(P["a"].rows().join(P["b"].rows(), on=on, how=how))

    return rlmc.run(program, {"a": a, "b": b})


def values(rows):
    return [tuple(row.values()) for row in rows]


@pytest.mark.parametrize("on", ["k", "left.k + 0 == right.k", "left.k <= right.k <= left.k"])
def test_semi_and_anti_divide_the_left_rows_and_keep_their_names(on):
    assert joined("semi", on).value == [OURS[0], OURS[3]]
    assert joined("anti", on).value == [OURS[1], OURS[2]]
    assert joined("anti", on, lambda rows: rows.where("k > 1").select("a")).value == [{"a": "y"}]


def test_an_outer_join_takes_the_key_from_whichever_side_has_it():
    assert values(joined("outer").value) == [
        *[(1, "x", "q"), (1, "x", "s"), (2, "y", None), (None, "z", None)],
        *[(1, "w", "q"), (1, "w", "s"), (3, None, "p"), (None, None, "r")],
    ]
    only_theirs = joined("outer", then=lambda rows: rows.where("k == 3")).value
    assert only_theirs == [{"k": 3, "a": None, "b": "p"}]


def test_an_outer_join_on_an_expression_keeps_both_keys():
    found = joined("outer", "left.k == right.k and right.b == 's'", a=OURS[:2]).value
    assert list(found[0]) == ["left.k", "left.a", "right.k", "right.b"]
    assert values(found) == [
        *[(1, "x", 1, "s"), (2, "y", None, None)],
        *[(None, None, 3, "p"), (None, None, 1, "q"), (None, None, None, "r")],
    ]


@pytest.mark.parametrize(
    ("how", "no_left", "no_right"),
    [("semi", [], []), ("anti", [], OURS), ("left", [], OURS), ("outer", THEIRS, OURS)],
)
def test_an_empty_side(how, no_left, no_right):
    assert joined(how, a=[]).value == no_left
    assert joined(how, b=[]).value == no_right


def test_a_pair_that_fails_matters_only_to_a_row_with_no_other_partner():
    a, b = [{"n": 6}, {"n": 5}], [{"d": 0}, {"d": 3}]
    semi, anti, outer = (
        joined(how, "left.n % right.d == 0", a=a, b=b) for how in ("semi", "anti", "outer")
    )
    assert (semi.partial, anti.partial) == ([{"n": 6}], [])
    assert [failure.row for failure in anti.failures] == [{"left.n": 5, "right.d": 0}]
    assert values(outer.partial) == [(6, 3)]
    assert joined("semi", "left.n % right.d == 0", a=a[:1], b=b).complete


def test_a_left_row_whose_key_fails_could_be_any_right_rows_partner():
    a, b = [{"n": 0}, {"n": 1}], [{"m": 6}, {"m": 7}]
    assert values(joined("outer", "6 // left.n == right.m", a=a, b=b).partial) == [(1, 6)]


@pytest.mark.parametrize(("how", "swapped"), [("anti", False), ("outer", False), ("outer", True)])
def test_no_row_is_unmatched_while_its_partner_may_be_missing(how, swapped):
    def program(P):
        sides = P.rows(), P.rows().filter_llm("Fine? {t}").select("k", hit="t").where("k > 0")
        a, b = reversed(sides) if swapped else sides
        rows = a.join(b, on="k", how=how)
        return rows.where("hit is None") if how == "outer" else rows

    rows = [{"k": n, "t": f"t{n}"} for n in range(1, 200)]
    model = fake_model({"Fine?": lambda t: "neither" if t == "t3" else t not in ("t5", "t7")})
    stopped = rlmc.run(program, rows, model=model, budget=rlmc.Budget(calls=1), cache=False)
    assert stopped.partial == [] and stopped.stopped
    failed = rlmc.run(program, rows, model=model)
    assert [row["k"] for row in failed.partial] == [5, 7]
    assert any("may or may not be unmatched" in note for note in failed.notes)


def test_a_semi_join_reads_no_more_of_its_left_side_than_a_limit_needs():
    def program(P):
        return (
            P.rows().filter_llm("Fine? {t}").join(P.rows().limit(50), on="t", how="semi").limit(3)
        )

    rows = [{"t": f"t{n}"} for n in range(2000)]
    result = rlmc.run(program, rows, model=fake_model({"Fine?": True}))
    assert result.value == rows[:3] and result.usage.calls <= 2


def test_an_unknown_kind_is_refused_with_the_line_and_the_kinds():
    with pytest.raises(rlmc.Refused, match=r"test_joins.py:\d+: .*'outer'.*'anti'.*not 'full'"):
        joined("full")
    with pytest.raises(rlmc.Refused, match="swap the two sides"):
        joined("right")
