"""A node or a rule that says little about itself is slow at worst, and never wrong."""

import inspect
from dataclasses import replace
from typing import Literal

import dspy
import pandas
import pytest

import rlmc
from rlmc.ir import nodes
from rlmc.planner.estimates import estimate
from rlmc.planner.rules import RULES
from rlmc.planner.rules.context import Rule
from rlmc.runtime import operators  # noqa: F401
from rlmc.runtime.run import operate
from rlmc.testing import fake_model
from tests.planner import new_nodes as new
from tests.planner.new_nodes import in_place_of, then

MODEL = fake_model(
    {
        "How long": len,
        "Short?": lambda text: len(text) < 4,
        "Echo": lambda row: row["n"],
        "Proof?": "owl",
    }
)
BIRDS = [{"word": "owl", "n": 1}, {"word": "heron", "n": 2}, {"word": "wren", "n": -3}]
KINDS = [kind for kind in vars(nodes).values() if inspect.isclass(kind) and "name" in vars(kind)]


def run(program, P=BIRDS, **options):
    return rlmc.run(program, P, model=MODEL, **options)


def sized(rows):
    return rows.map_llm("How long is {word}?", size=int)


def words(result):
    return " ".join(row["word"] for row in result.value)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if issubclass(kind, nodes.Node)])
def test_every_node_has_a_cost_and_an_operator(kind):
    for registry in (estimate, operate):
        assert registry.dispatch(kind) is not registry.dispatch(nodes.Node)


def test_nothing_moves_past_or_is_dropped_under_a_node_that_states_no_facts():
    def program(P):
        return then(sized(P.rows()), new.Negate).where("n < 0").sort("n").limit(1).select("word")

    assert run(program).value == [{"word": "heron"}]
    assert not rlmc.explain(program, BIRDS, model=MODEL).rewrites


def test_a_node_that_asks_a_model_may_read_more_than_it_sends():
    def program(P):
        counted = P.rows().map_llm("How long is {word}, again?", n=int)
        return in_place_of(sized(counted), new.Weighted).select("size")

    assert run(program).value == [{"size": 9}, {"size": 25}, {"size": 16}]


@pytest.mark.parametrize(("word", "count"), [("heron", 3), ("owl", 0)])
def test_no_filter_moves_into_a_new_join_and_no_column_is_dropped_under_it(word, count):
    def program(P):
        timed = P.rows().map_llm("How long is {word}?", time=int)
        return then(P.rows(), new.Latest, timed).where(f"right.word == '{word}'").count()

    assert run(program).value == count


def test_a_limit_counts_the_rows_that_it_gives_and_not_those_that_it_takes():
    assert words(run(lambda P: then(sized(P.rows()), new.Twice).limit(3))) == "owl owl heron"


def test_a_window_sees_its_rows():
    def program(P):
        twice = then(sized(P.rows()), new.Twice)
        return twice.group_by("size").derive(at="row_number()").where("at == 2 and n > 0")

    assert words(run(program)) == "owl heron"


def test_a_subquery_goes_through_it_but_one_row_is_not_taken_to_stay_one():
    def program(P):
        rows = then(P.rows().derive(n=P.rows().count()), new.Negate)
        return rows.map_llm("Echo {word} {n}", echo=int).select("echo")

    def doubled(P):
        return P.rows().derive(most=then(P.rows().agg(n="max(n)"), new.Twice))

    assert run(program).value == [{"echo": -3}] * 3
    with pytest.raises(rlmc.Refused, match="may give many rows"):
        run(doubled)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [(new.Twice, "does not give at most one row"), (new.NegateEach, "nothing bounds its values")],
)
def test_no_estimate_rests_on_what_it_has_not_said(kind, reason):
    def program(P):
        rated = P.rows().map_llm("How long is {word}?", size=Literal[3, 4, 5])
        return then(rated, kind).agg(size="mean(size)")

    with pytest.raises(rlmc.Refused, match=reason):
        run(program, within=0.5)


def test_an_estimate_draws_from_the_rows_that_it_gives():
    def program(P):
        return then(P.rows(), new.Twice).filter_llm("Short? {word}").count()

    assert run(program, within=0.01).value == 2


def test_a_trial_does_not_hide_rows_from_its_second_input():
    def program(P):
        return then(P["a"].rows(), new.Except, P["b"].rows())

    mirrored = {"a": [{"n": n} for n in range(50)], "b": [{"n": 49 - n} for n in range(50)]}
    assert run(program, mirrored, sample=5).value == []


def test_accuracy_leaves_it_as_it_is_and_says_so():
    def program(P):
        return in_place_of(P.rows().filter_llm("Short? {word}"), new.Unless)

    result = run(program, accuracy=0.9)
    assert words(result) == "heron wren"
    assert any("accuracy does not apply to filter" in note for note in result.notes)


def test_an_origin_column_is_not_brought_through_it(save):
    save("in/a.csv", "n\n1\n")
    with pytest.raises(rlmc.Refused, match="file"):
        run(lambda P: then(P.rows(), new.Negate).select("file"), rlmc.load("in"))


def test_it_is_not_shown_the_hidden_column_that_chunks_use(save):
    def program(P):
        return then(P.documents().drop("file"), new.Repeats).chunks("text").select("text")

    files = rlmc.load([save(name, "An owl.") for name in ("a.txt", "b.txt")])
    assert run(program, files).value == [{"text": "An owl."}]


def test_a_quote_of_a_text_that_it_changed_has_no_place_rather_than_a_wrong_one():
    def proof(step):
        def program(P):
            return step(P.documents()).map_llm("Proof? {text}", proof=rlmc.Quote)

        return run(program, "Birds\nAn owl.").value[0]["proof"]

    assert proof(lambda rows: rows) == rlmc.Quote("owl", line=2, offset=9)
    assert proof(lambda rows: then(rows, new.Shift)) == rlmc.Quote("owl")


@pytest.mark.parametrize(
    ("step", "known"),
    [
        (lambda rows, P: rows.limit(4), "owl owl"),
        (lambda rows, P: rows.group_by("n").derive(at="row_number()"), "owl owl"),
        (lambda rows, P: P.rows().join(rows, on="word", how="anti"), ""),
    ],
    ids=["limit", "window", "anti join"],
)
def test_a_row_that_fails_in_it_could_have_become_any_rows(step, known):
    rows = [{"word": "owl", "n": 1}, {"word": "heron", "n": 0}, {"word": "wren", "n": 1}]
    result = run(lambda P: step(then(P.rows(), new.Twice), P), rows)
    assert not result.complete and [failure.operator for failure in result.failures] == ["twice"]
    assert " ".join(row["word"] for row in result.partial) == known


def test_a_budget_that_runs_out_under_it_leaves_the_result_incomplete():
    def program(P):
        return then(P.rows(), new.Except, then(sized(P.rows()).using(pack=1), new.Twice))

    result = run(program, budget=rlmc.Budget(calls=1))
    assert (result.stopped, result.partial, result.usage.calls) == ("calls", [], 1)


def test_a_rule_can_add_a_task_and_call_itself_approximate(monkeypatch):
    def screen(node, context):
        if not isinstance(node, nodes.Map) or isinstance(node.child, nodes.Filter):
            return None
        keep = (replace(node.task.outputs[0], name="keep", type=bool),)
        task = node.task.derived(kind="filter", instruction="Short?", outputs=keep, name="screen")
        return node.with_children(nodes.Filter(node.child, tasks=(task,))), "Long rows are skipped."

    @rlmc.program
    def sizes(P):
        return P.lines().map_llm("How long? {text}", size=int).select("size")

    monkeypatch.setitem(RULES, "screen", Rule(screen, approximate=True))
    result = rlmc.run(sizes, ["owl", "heron"], model=MODEL)
    assert [each["message"] for each in result.approximations] == ["Long rows are skipped."]
    with dspy.context(lm=MODEL.name, trace=[]):
        assert sizes(["owl", "heron"]).value == [{"size": 3}]
        assert [inputs for _, inputs, _ in dspy.settings.trace] == [{"text": "owl"}]


def test_an_operator_that_forgets_its_inputs_gaps_cannot_hide_them():
    def program(P):
        return then(sized(P.rows().derive(half="1 / (n - 2)")).using(pack=1), new.Forgetful)

    failed = run(program)
    assert not failed.complete and [failure.row["word"] for failure in failed.failures] == ["heron"]
    assert [row["word"] for row in failed.partial] == ["owl", "wren"]
    assert run(program, budget=rlmc.Budget(calls=1), cache=False).stopped == "calls"


@pytest.mark.parametrize("option", [{"accuracy": 0.9}, {"votes": 3}])
def test_an_option_that_its_operator_would_ignore_is_refused(option):
    def program(P):
        return in_place_of(P.rows().filter_llm("Short? {word}"), new.Unless).using(**option)

    with pytest.raises(rlmc.Refused, match="not unless_llm"):
        run(program)


def test_corrections_that_its_operator_would_ignore_are_refused():
    def program(P):
        return in_place_of(P.rows().filter_llm("Short? {word}"), new.Unless)

    with pytest.raises(rlmc.Refused, match="orrections"):
        run(program, corrections=[{"word": "owl", "keep": False}])


def test_it_is_not_shown_a_frames_positions_and_the_loss_of_the_index_is_told(caplog):
    frame = pandas.DataFrame({"n": [1, 2, 1]}, index=[7, 8, 9])
    assert then(rlmc.query(frame), new.Repeats).to_pandas()["n"].tolist() == [1]
    assert "After repeats, rows are numbered from 0" in caplog.text
