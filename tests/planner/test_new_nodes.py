"""A node or a rule that says little about itself is slow at worst, and never wrong."""

import inspect
from dataclasses import replace

import dspy
import pytest

import rlmc
from rlmc.ir import nodes
from rlmc.planner.estimates import estimate
from rlmc.planner.rules import RULES
from rlmc.planner.rules.context import Rule
from rlmc.runtime import operators  # noqa: F401
from rlmc.runtime.run import operate
from rlmc.testing import fake_model

MODEL = fake_model({"How long": len, "Short?": lambda text: len(text) < 4})
KINDS = [kind for kind in vars(nodes).values() if inspect.isclass(kind) and "name" in vars(kind)]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if issubclass(kind, nodes.Node)])
def test_every_node_has_a_cost_and_an_operator(kind):
    for registry in (estimate, operate):
        assert registry.dispatch(kind) is not registry.dispatch(nodes.Node)


class Negate(nodes.Computed):
    """It states neither what it reads nor what it writes."""

    name = "negate"

    def schema(self, schema):
        return schema

    def shown(self):
        return ()

    def kernel(self, schema):
        return lambda row: [row | {"n": -row["n"], "size": -row["size"]}]


def test_nothing_moves_past_or_is_dropped_under_a_node_that_states_no_facts():
    def program(P):
        sized = P.rows().map_llm("How long is {word}?", size=int)
        return sized._then(Negate(sized._node)).where("n < 0").sort("n").limit(1).select("word")

    rows = [{"word": "owl", "n": 1}, {"word": "heron", "n": 2}, {"word": "wren", "n": -3}]
    assert rlmc.run(program, rows, model=MODEL).value == [{"word": "heron"}]
    assert not rlmc.explain(program, rows, model=MODEL).rewrites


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
