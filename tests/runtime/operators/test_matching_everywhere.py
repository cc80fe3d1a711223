"""The kinds of join in the example program, the report, the sandbox and tuning."""

import json
import re
from pathlib import Path

import pytest

import rlmc
from rlmc.testing import fake_model
from tests.provider import Provider
from tests.runtime.operators.test_matching import ASK, OURS, SAME, THEIRS, join

SCORES = {
    ("Grey two-seat sofa", "Gray couch for two"): 2,
    ("Grey two-seat sofa", "Gray couch for four"): 1,
    ("Child's pushchair", "Baby stroller"): 2,
    ("Pocket torch", "Mini flashlight"): 2,
    ("Kitchen rubbish bin", "Trash can"): 2,
    ("Wool jumper", "Knitted sweater"): 2,
}


def test_the_example_matches_two_catalogues_in_one_request(command, report):
    source = Path("programs/match_catalogues.py").read_text(encoding="utf-8")
    [words] = re.findall(r"^rlmc (run .*)$", source, re.M)
    with Provider({"same product": lambda a, b: SCORES.get((a, b), 0)}) as provider:
        status, out, _ = command(*words.split(), *provider.flags(), "--json")
    found = json.loads(out)["value"]
    assert status == 0 and len(provider.calls) == 1
    assert [(r["name"], r["title"]) for r in found["matched"]] == [
        p for p in SCORES if SCORES[p] > 1
    ]
    assert found["only_ours"] == [{"name": "Garden hose"}]
    assert [row["title"] for row in found["only_theirs"]] == [
        *["Gray couch for four", "Kitchen scales", "Pocket knife", "Jumper cables"]
    ]
    page = report().get_text()
    assert "best=True" in page and "anti" in page and "among R" in page


def test_in_the_sandbox(scripted):
    code = f"""
a, b = P["a"].rows(), P["b"].rows()
lone = a.join_llm(b, {ASK!r}, how="anti").select("n").collect()
best = a.join_llm(b, {ASK!r}, best=True, candidates=2, similar="meaning").count().collect()
FINAL([lone, best, a.join(b, on="t", how="outer").count().collect()])
"""
    models = scripted(code, rules=SAME)
    assert models.ask({"a": OURS, "b": THEIRS}).value == [[{"n": 2}, {"n": 3}], 2, 7]


@pytest.mark.parametrize("options", [{"how": "anti"}, {"best": True}])
def test_eval_scores_the_labelled_pairs(options):
    pairs = [("owl", "OWL", True), ("owl", "DOG", False), ("cat", "Cat", True), ("a", "b", True)]
    labelled = [dict(zip(("left.t", "right.t", "match"), pair, strict=True)) for pair in pairs]
    scored = rlmc.evaluate(join(**options), labelled, model=fake_model(SAME), metric="accuracy")
    assert scored.score.value == 0.75


def test_a_tuned_instruction_reaches_the_choice_of_the_best():
    program = rlmc.program(join(best=True))
    [predictor] = program.predictors()
    predictor.signature = predictor.signature.with_instructions("Alike, ignoring case?")
    model = fake_model({"ignoring case": SAME["Same?"]})
    assert len(rlmc.run(program, {"a": OURS, "b": THEIRS}, model=model).value) == 2


def test_an_anti_join_takes_votes():
    program, model = join(lambda rows: rows.using(votes=3), how="anti"), fake_model(SAME)
    result = rlmc.run(program, {"a": OURS, "b": THEIRS}, model=model)
    assert result.value == OURS[1:3] and result.usage.calls == 2
    assert rlmc.run(program, {"a": OURS, "b": THEIRS}, model=model).usage.calls == 0


def test_the_embedded_model_judges_semi_and_anti_joins_as_it_does_an_inner_one():
    ask = "Are {left.text} and {right.text} the same animal?"

    def program(P):
        a, b = P["a"].lines().select("text"), P["b"].lines().select("text")
        return {how: a.join_llm(b, ask, how=how) for how in ("inner", "semi", "anti")}

    found = rlmc.run(program, {"a": ["owl", "cat"], "b": ["an owl", "a whale"]}).value
    matched = {row["left.text"] for row in found["inner"]}
    assert {row["text"] for row in found["semi"]} == matched
    assert {row["text"] for row in found["anti"]} == {"owl", "cat"} - matched
