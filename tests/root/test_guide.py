"""The guide and the sandbox follow the language's classes."""

import inspect
from collections import Counter

import pytest

from rlmc.ir.functions import FUNCTIONS, TEXT, Function
from rlmc.ir.nodes import Derive, Node
from rlmc.lang.handle import Input
from rlmc.lang.query import Groups, Query
from rlmc.root.language import ASKS_A_MODEL, methods_of, summary
from rlmc.tokens import count_tokens
from tests.provider import Provider
from tests.root.harness import run_turns

RUNS_A_QUERY = {"collect", "run", "explain", "to_pandas", "to_polars"}
METHODS = [
    (kind, name)
    for kind in (Input, Query, Groups)
    for name in dir(kind)
    if not name.startswith("_") and name not in RUNS_A_QUERY
]


@pytest.mark.parametrize(("kind", "name"), METHODS)
def test_every_operator_is_let_through_and_has_a_summary(kind, name):
    assert summary(methods_of(kind)[name]).endswith(".")


def test_an_operator_that_takes_an_instruction_is_not_listed_as_free():
    methods = methods_of(Query).items()
    asking = {name for name, each in methods if "instruction" in inspect.signature(each).parameters}
    assert asking == ASKS_A_MODEL.keys() - {"using"}


def test_the_guide_lists_every_operator_and_stays_short(scripted):
    models = scripted("Final = 1")
    models.ask()
    guide = "# Each turn" + models.turns[0].body["messages"][0]["content"].split("# Each turn")[1]
    for kind, name in METHODS:
        assert f".{name}(" in guide and summary(getattr(kind, name)) in guide
    assert count_tokens(guide) < 2500


def test_a_query_in_an_argument_is_checked_before_the_turn_runs():
    [step], _ = run_turns("rlm('a')\nP.lines().join(P.lines().limit(-1), on='text').collect()")
    assert "None of the code ran" in step.error


@pytest.mark.parametrize(
    "annotation",
    [
        "int",
        "list[int]",
        "int | None",
        "Optional[int]",
        "Union[int, None]",
        "List[int]",
        "Any",
        "Literal[[1, 2]]",
        "Annotated[int, 'a size']",
    ],
)
def test_a_type_is_recognised_whatever_operator_takes_it(scripted, annotation):
    code = f"""from typing import Any, List, Optional, Union
kind = {annotation}
Final = P.lines().limit(1).map_llm("Size? {{text}}", n=kind).select("n")"""
    n = [1] if "ist" in annotation else 1
    models = scripted(code, rules={"Size?": {"n": n}})
    assert models.ask(max_iterations=1).value == [{"n": n}]


def test_a_path_handed_to_the_host_is_only_text(scripted, tmp_path):
    (tmp_path / "private.txt").write_text("marker")
    code = f"""from pathlib import Path
source = ["value", [Path({str(tmp_path / "private.txt")!r})]]
Final = _rlmc.host("collect", [source, [["lines", [], {{}}]]], {{}})[0]["text"]"""
    assert scripted(code).ask().value == str(tmp_path / "private.txt")


def test_the_printed_guide_lists_every_operator_and_its_program_runs(command, tmp_path):
    status, guide, _ = command("guide")
    assert status == 0 and count_tokens(guide) < 2500
    assert all(f".{name}(" in guide for _, name in METHODS)
    (tmp_path / "topics.py").write_text(guide.split("```python")[1].split("```")[0])
    (tmp_path / "in.txt").write_text("a\nb")
    with Provider({"about?": "billing"}) as provider:
        words = tmp_path / "topics.py", tmp_path / "in.txt", *provider.flags()
        assert '"value": [{"topic": "billing", "n": 2}]' in command("run", *words, "--json")[1]


@pytest.mark.parametrize(
    "step",
    [
        "derive(x='image(text)')",
        "where('str(image(text)) > text')",
        "group_by('text').agg(x='first(image(text))')",
        "map_llm('{text}', a=str).using(when='str(image(text)) > text')",
        "derive(x=query(['a.png']).where('str(image(text)) > text').count())",
    ],
)
@pytest.mark.parametrize("is_listed", [True, False])
def test_an_expression_cannot_open_a_file(scripted, monkeypatch, step, is_listed):
    opened = []
    monkeypatch.setitem(FUNCTIONS, "image", Function(opened.append, (TEXT,), str))
    if not is_listed:  # as for a new operator that keeps the default
        monkeypatch.setattr(Derive, "expressions", Node.expressions)
    models = scripted(f"query(['a.png']).{step}.collect()", "Final = 1")
    models.ask()
    assert "opens a file" in models.told[1] and not opened


def test_votes_show_a_close_call(scripted):
    code = """rows = P.lines().map_llm("Big? {text}", big=bool).using(votes=3)
Final = [row["big_agreement"] for row in rows]"""
    asked = Counter()

    def wavering(text):
        asked[text] += 1
        return text != "two" or asked[text] != 2

    assert scripted(code, rules={"Big?": wavering}).ask().value == pytest.approx(
        [1, 2 / 3, 1], 0.01
    )
