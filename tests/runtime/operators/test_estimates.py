import json
from collections import Counter
from typing import Annotated, Literal

import pytest
from pydantic import Field

import rlmc
from rlmc.cli.main import main
from rlmc.testing import fake_model
from tests.provider import Provider
from tests.runtime.scorers import number, rows, watched, yes_or_no

SIZE = 4000
ROWS = rows(SIZE)
STARS = Annotated[int, Field(ge=1, le=5)]


def late(n):
    return n >= 3000


def count(P):
    return P.documents().filter_llm("Late? {text}").count()


def flagged(P):
    return P.documents().map_llm("Late? {text}", late=bool)


def holds(result, *truths):
    intervals = result.approximations[0]["intervals"]
    return all(i["low"] <= truth <= i["high"] for i, truth in zip(intervals, truths, strict=True))


def test_a_count_reads_a_sample_and_says_so():
    model, sent = watched(late)
    result = rlmc.run(count, ROWS, model=model, within=0.05)
    [estimate] = result.approximations
    [interval] = estimate["intervals"]
    assert type(result.value) is int and result.value == interval["value"] and holds(result, 1000)
    assert max(result.value - interval["low"], interval["high"] - result.value) <= 0.05 * SIZE
    assert estimate["read"] == len(sent) <= 500 and estimate["rows"] == SIZE


def test_the_seed_alone_picks_the_rows_whatever_is_cached():
    model, sent = watched(late)
    cold = rlmc.run(count, ROWS, model=model, within=0.05, cache=False, concurrency=1)
    rlmc.run(count, ROWS[3000:], model=model)
    sent.clear()
    warm = rlmc.run(count, ROWS, model=model, within=0.05)
    assert warm.approximations == cold.approximations and not any(late(number(t)) for t in sent)
    assert rlmc.run(count, ROWS, model=model, within=0.05, seed=1).value != cold.value


def test_duplicates_count_as_rows_and_are_paid_for_once():
    model, sent = watched(late)
    result = rlmc.run(count, ["row 3000"] * 3000 + rows(1000), model=model, within=0.05)
    assert holds(result, 3000) and sent.count("row 3000") == 1


@pytest.mark.parametrize("share", ["mean(late)", "sum(late) / count()", "mean(1 if late else 0)"])
def test_a_share_has_its_own_interval(share):
    result = rlmc.run(lambda P: flagged(P).agg(s=share), ROWS, model=watched(late)[0], within=0.05)
    [interval] = result.approximations[0]["intervals"]
    assert result.value == [{"s": interval["value"]}] and interval["column"] == "s"
    assert holds(result, 0.25) and interval["high"] - interval["low"] <= 0.1


def test_grouped_counts_hold_together_and_bound_what_is_missing():
    def kind(n):
        return "rare" if n == 7 else "late" if late(n) else "early"

    def program(P):
        return P.documents().map_llm("Kind? {text}", k=str).group_by("k").agg(n="count()").sort("n")

    result = rlmc.run(program, ROWS, model=watched(kind)[0], within=0.07)
    [estimate], truth = result.approximations, Counter(map(kind, range(SIZE)))
    assert [row["k"] for row in result.value] == ["late", "early"]
    assert holds(result, *(truth[each["group"]["k"]] for each in estimate["intervals"]))
    assert 1 <= estimate["unseen"] <= 0.07 * SIZE and "not listed" in estimate["message"]


@pytest.mark.parametrize("kind", [STARS, Literal[1, 2, 3, 4, 5]])
def test_a_mean_and_a_sum_take_their_range_from_the_type(kind):
    def program(P):
        rated = P.documents().map_llm("Stars? {text}", stars=kind).derive(score="2 * stars - 3")
        return rated.agg(m="mean(stars)", total="sum(score)")

    model, sent = watched(lambda n: 5 if late(n) else 1)
    result = rlmc.run(program, ROWS, model=model, within=0.5)
    assert holds(result, 2, SIZE) and len(sent) < SIZE / 4


def test_a_mean_of_an_input_column_takes_its_range_from_every_row():
    table = [{"text": text, "price": 1.0} for text in ROWS]
    table[-1]["price"] = 4001.0

    def program(P):
        return P.rows().filter_llm("Late? {text}").agg(m="mean(price)")

    result = rlmc.run(program, table, model=watched(late)[0], within=1)
    assert result.value == [{"m": 5.0}]


@pytest.mark.parametrize("size", [0, 1, 30])
def test_a_small_input_is_read_whole_and_is_exact(size):
    def program(P):
        odd = P.documents().map_llm("Odd? {text}", odd=bool)
        return odd.where("odd").agg(n="count()", s="sum(odd)", m="mean(odd)")

    model = watched(lambda n: n % 2 == 1)[0]
    result = rlmc.run(program, rows(size), model=model, within=0.01)
    assert result.value == rlmc.run(program, rows(size), model=model).value
    assert "exact" in result.approximations[0]["message"]


def test_a_budget_stop_keeps_the_last_whole_look_and_is_incomplete():
    budget = rlmc.Budget(calls=8)
    result = rlmc.run(count, ROWS, model=watched(late)[0], within=0.01, budget=budget)
    assert result.stopped == "calls" and holds(result, 1000) and budget.spent.calls <= 8
    assert result.partial == result.approximations[0]["intervals"][0]["value"]
    with pytest.raises(rlmc.Incomplete):
        _ = result.value


@pytest.mark.parametrize("cap", [{"calls": 10}, {"usd": 0.006}, {"tokens": 5000}])
def test_within_the_budget_is_complete_when_the_budget_ends(cap):
    model, sent = watched(late, price=(1, 1))
    result = rlmc.run(count, ROWS, model=model, within="budget", budget=rlmc.Budget(**cap))
    assert result.complete and holds(result, 1000) and not result.notes
    assert 0.75 * len(sent) <= result.approximations[0]["read"] < SIZE


def test_a_budget_that_buys_no_look_gives_no_number():
    budget = rlmc.Budget(calls=0)
    result = rlmc.run(count, ROWS, model=watched(late)[0], within="budget", budget=budget)
    assert (result.stopped, result.partial, result.approximations) == ("calls", None, [])


def test_failed_rows_are_listed_and_could_have_gone_either_way():
    model, _ = watched(lambda n: "unsure" if n >= 3600 else late(n))
    result = rlmc.run(count, ROWS, model=model, within=0.1)
    assert not result.complete and result.failures and result.approximations[0]["read"] < 500
    assert holds(result, 600) and holds(result, 1000)


def test_two_estimates_over_the_same_rows_share_one_sample():
    def program(P):
        return {"n": flagged(P).where("late").count(), "not": flagged(P).where("not late").count()}

    def shared(P):
        rows = flagged(P)
        return {"n": rows.where("late").count(), "not": rows.where("not late").count()}

    for each in (program, shared):
        model, sent = watched(late)
        result = rlmc.run(each, ROWS, model=model, within=0.05)
        assert sum(result.value.values()) == SIZE and len(sent) <= 500


def test_a_plain_condition_narrows_the_rows_before_they_are_drawn():
    def program(P):
        return P.documents().filter_llm("Late? {text}").where("text.endswith('0')").count()

    result = rlmc.run(program, ROWS, model=watched(late)[0], within=0.1)
    assert result.approximations[0]["rows"] == 400 and holds(result, 100)


def test_a_program_with_no_model_stays_exact():
    result = rlmc.run(lambda P: P.documents().count(), ROWS, within=0.1)
    assert result.value == SIZE and not result.approximations


def test_explain_prices_the_sample_and_a_dear_plan_is_offered_one():
    model, sent = watched(late, price=(1, 1))
    explained = rlmc.explain(count, ROWS, model=model, within=0.05)
    assert not sent and "within=0.05" in explained.plan and "95% confidence" in explained.notes[0]
    usage = rlmc.run(count, ROWS, model=model, within=0.05, cache=False).usage
    assert explained.estimate.usd == pytest.approx(usage.usd, rel=0.3)
    assert explained.worst.calls >= SIZE / 50
    for program, offered in ((count, True), (flagged, False)):
        notes = rlmc.explain(program, ROWS, model=model, budget=rlmc.Budget(calls=2)).notes
        assert ("--within" in notes[0]) == offered


def cascaded(P):
    cheap = yes_or_no(lambda n: 0.9)
    return P.documents().filter_llm("Late? {text}").using(cheap=cheap, accuracy=0.9).count()


@pytest.mark.parametrize(
    ("program", "options", "cause"),
    [
        (flagged, {}, "this program has none"),
        (lambda P: flagged(P).agg(m="max(late)"), {}, r"max\(late\) cannot be estimated"),
        (lambda P: flagged(P).distinct("late").count(), {}, r"because distinct\(late\)"),
        (lambda P: P.documents().filter_llm("Late? {text}").limit(9).count(), {}, "because limit"),
        (
            lambda P: P.documents().map_llm("N? {text}", n=int).agg(m="mean(n)"),
            {},
            "nothing bounds",
        ),
        (lambda P: flagged(P).group_by("late", "line").agg(n="count()").count(), {}, "miss groups"),
        (cascaded, {}, "cascade's mistakes"),
        (count, {"within": 2}, "share of the rows"),
        (count, {"within": 0}, "above 0"),
        (count, {"within": float("nan")}, "above 0"),
        (count, {"within": "1%"}, "above 0"),
        (count, {"confidence": 1}, "between 0 and 1"),
        (count, {"confidence": 95}, "between 0 and 1"),
        (count, {"sample": 10}, "Drop sample"),
        (count, {"seed": -1}, "seed is a whole number"),
    ],
)
def test_what_cannot_be_guaranteed_is_refused(program, options, cause):
    model, sent = watched(late)
    with pytest.raises(rlmc.Refused, match=cause):
        rlmc.run(program, rows(100), model=model, **{"within": 0.05, **options})
    assert not sent


def test_an_estimate_over_no_rows_is_exact():
    def program(P):
        return P.documents().where("line < 0").filter_llm("Late? {text}").agg(n="sum(line)")

    assert rlmc.run(program, rows(100), model=watched(late)[0], within=0.1).value == [{"n": None}]


def test_a_root_model_is_never_handed_an_estimate():
    with pytest.raises(rlmc.Refused, match="within does not apply to ask"):
        rlmc.ask("How many?", "text", model=watched(late)[0], within=0.1)


def test_the_command_line(tmp_path, capsys):
    (tmp_path / "in.txt").write_text("\n".join(ROWS))
    source = "def main(P):\n    return P.lines().filter_llm('Late? {text}').count()\n"
    (tmp_path / "p.py").write_text(f"import rlmc\n@rlmc.program\n{source}")
    with Provider({"Late": lambda text: late(number(text))}) as provider:
        words = ["run", str(tmp_path / "p.py"), str(tmp_path / "in.txt"), *provider.flags()]
        assert (
            main([*words, "--within", "0.1", "--confidence", "0.99", "--seed", "3", "--json"]) == 0
        )
        out, err = capsys.readouterr()
        assert (
            abs(json.loads(out)["value"] - 1000) <= 400 and "With 99% confidence, count is" in err
        )
        assert main([*words, "--sample", "10", "--no-cache"]) == 0
        assert len(provider.calls[-1].rows) == 10 and "trial" in capsys.readouterr().err
        assert main([*words, "--within", "close"]) == 2


def test_a_number_too_large_for_a_float_fails_its_row_in_an_estimate():
    def program(P):
        return P.rows().filter_llm("Any? {text}").agg(total="sum(n)")

    table = [{"text": "a", "n": 1}, {"text": "b", "n": 10**400}]
    result = rlmc.run(program, table, model=fake_model({"Any?": True}), within=0.1)
    assert [failure.row["text"] for failure in result.failures] == ["b"]
