"""A program as a DSPy module: traces, sampling, composition, saving and loading."""

import asyncio
import json
from typing import Literal

import dspy
import pytest

import rlmc
from rlmc.testing import fake_model
from tests.tuning.world import HINT, TABLE, World, has_demos, kinds


@pytest.fixture
def world():
    with World() as world, dspy.context(lm=world.lm(), trace=[]):
        yield world


def taught(function=kinds, name="kind"):
    program = rlmc.program(function)
    predictor = dict(program.named_predictors())[f"operators['{name}']"]
    predictor.signature = predictor.signature.with_instructions(HINT)
    return program


def traced():
    return [(p.name, inputs, dict(outputs)) for p, inputs, outputs in dspy.settings.trace]


def test_rows_are_traced_whether_or_not_the_cache_answers(world):
    program, rows = rlmc.program(kinds), [{"text": "prize"}, {"text": "lunch"}]
    program(P=rows)
    asyncio.run(program.acall(P=rows))
    steps = [("kind", rows[0], {"kind": "spam"}), ("kind", rows[1], {"kind": "ham"})]
    assert traced() == steps * 2
    assert len(world.calls) == 1


def test_a_long_input_leaves_a_short_trace(world):
    rlmc.program(kinds)(P=[{"text": f"row {n}"} for n in range(300)])
    assert len(dspy.settings.trace) == 100


def test_fused_operators_are_traced_apart():
    def both(P):
        return P.lines().map_llm("Long? {text}", long=bool).filter_llm("Dull? {text}")

    text, model = "word " * 500, fake_model({"Long?": True, "Dull?": False})
    assert "fuse" in str(rlmc.explain(both, text, model=model))
    with dspy.context(lm=model, trace=[]):
        rlmc.program(both)(P=text)
        assert [(name, out) for name, _, out in traced()] == [
            ("long", {"long": True}),
            ("filter", {"keep": False}),
        ]


def test_awkward_columns_survive_the_round_trip_from_trace_to_demo(world):
    def odd(P):
        return P.rows().map_llm("Sort. {a b} {a_b} {copy}", kind=Literal["spam", "ham"])

    program, row = rlmc.program(odd), {"a b": "x", "a_b": 7, "copy": ["y"]}
    program(P=[row])
    [(predictor, inputs, outputs)] = dspy.settings.trace
    predictor.demos = [dspy.Example(**inputs, **outputs)]
    program(P=[{**row, "a_b": 8}])
    assert '1 {"a b":"x","a_b":7,"copy":["y"]}\n1 ham' in world.calls[-1].prompt


def test_an_output_that_replaces_its_input_never_shows_the_input_as_the_answer(world):
    program = rlmc.program(lambda P: P.rows().map_llm("Sort. {text}", text=Literal["spam", "ham"]))
    program(P=[{"text": "ham"}])
    [(predictor, inputs, outputs)] = dspy.settings.trace
    predictor.demos = [dspy.Example(**inputs, **outputs)]
    program(P=[{"text": "prize"}])
    assert not has_demos(world.calls[-1])


def test_a_rollout_is_a_new_sample_and_its_id_is_not_sent(world):
    program = rlmc.program(kinds)
    for rollout in (1, 2, 2):
        program.predictors()[0].update_config(temperature=0.9, rollout_id=rollout)
        program(P=TABLE[:1])
    assert [call.body["temperature"] for call in world.calls] == [0.9, 0.9]
    assert "rollout" not in json.dumps(world.calls[0].body)


def test_many_short_runs_say_a_thing_once(world, caplog):
    examples = [dspy.Example(P=[row], kind=row["kind"]).with_inputs("P") for row in TABLE[:9]]
    evaluate = dspy.Evaluate(
        devset=examples, metric=lambda gold, found: found.value[0]["kind"] == gold.kind
    )
    program = taught()
    assert evaluate(program).score == evaluate(program.deepcopy()).score == 100
    assert caplog.text.count("No price is known") == 1


def test_a_copy_is_tuned_apart_from_its_original(world):
    program = taught()
    program.deepcopy().predictors()[0].demos.append({"text": "a", "kind": "ham"})
    program(P=TABLE[:1])
    assert not has_demos(world.calls[-1])


class Outer(dspy.Module):
    def __init__(self, inner):
        self.inner = inner

    def forward(self, text):
        return dspy.Prediction(kind=self.inner(P=[{"text": text}]).value[0]["kind"])


def renamed(P):
    return P.rows().map_llm("Sort this note. {text}", kind=Literal["spam", "ham"])


def test_it_is_saved_and_checked_inside_another_module(world, tmp_path):
    Outer(taught()).save(path := tmp_path / "outer.json")
    outer = Outer(rlmc.program(kinds))
    assert outer(text="voucher").kind == "ham"
    outer.load(path)
    assert outer(text="voucher").kind == "spam"
    with pytest.raises(rlmc.Refused, match="kind has another instruction"):
        Outer(rlmc.program(renamed)).load(path)


def test_the_whole_program_can_be_pickled(world, tmp_path):
    taught().save(tmp_path / "whole", save_program=True)
    loaded = dspy.load(tmp_path / "whole", allow_pickle=True)
    assert loaded(P=[{"text": "voucher"}]).value[0]["kind"] == "spam"


def test_a_tuned_instruction_is_plain_text_and_serves_any_parameter(world, tmp_path):
    def about(P, topic: str):
        return P.rows().map_llm("About {topic}? {text}", kind=Literal["spam", "ham"])

    program = rlmc.program(about)
    program(P=TABLE[:1], topic="cats")
    predictor = program.predictors()[0]
    predictor.signature = predictor.signature.with_instructions("Think of {topic} {or not}")
    program.save(path := tmp_path / "tuned.json")
    (loaded := rlmc.program(about)).load(path)
    loaded(P=TABLE[:1], topic="dogs")
    assert world.calls[-1].prompt.startswith('Think of {topic} {or not}\ntopic: "dogs"')


def test_prompts_wait_for_an_operator_that_a_parameter_brings_about(world, tmp_path):
    def maybe(P, strict=False):
        return kinds(P).filter_llm("Is it junk? {text}") if strict else kinds(P)

    program = rlmc.program(maybe)
    program(P=TABLE[:1], strict=True)
    program.operators["filter"].demos = [{"text": "a gift", "keep": True}]
    program.save(path := tmp_path / "tuned.json")
    (loaded := rlmc.program(maybe)).load(path)
    loaded(P=TABLE[1:2], strict=True)
    assert any("a gift" in call.prompt for call in world.calls)


def shifting(P, other=False):
    rows = P.rows().filter_llm("Is it long? {text}") if other else P.rows()
    return rows.filter_llm("Is it junk? {text}")


def formatted(P, other=False):
    return P.rows().filter_llm(f"Is it {'long' if other else 'junk'}? {{text}}")


@pytest.mark.parametrize("function", [shifting, formatted])
def test_a_tuned_prompt_never_replaces_another_question(function):
    program = rlmc.program(function)
    [predictor] = program.predictors()
    predictor.signature = predictor.signature.with_instructions("Is it junk mail?")
    with pytest.raises(rlmc.Refused, match=r"tuned as 'Is it junk.*make it 'Is it long"):
        program(P=TABLE, other=True)


def test_loading_names_every_operator_that_no_longer_fits(tmp_path):
    def before(P):
        return kinds(P).filter_llm("Is it junk? {text}").map_llm("Long? {text}", long=bool)

    def after(P):
        return P.rows().map_llm("Sort this message. {text}", kind=str).map_llm("{text}?", long=bool)

    program = taught(before)
    program.operators["filter"].demos = [{"text": "a", "keep": True}]
    program.save(path := tmp_path / "tuned.json")
    with pytest.raises(rlmc.Refused) as refusal:
        rlmc.program(after).load(path)
    assert "kind has another output; filter is no longer in the program. " in str(refusal.value)


def test_a_new_operator_is_named_and_runs_as_written(tmp_path, caplog):
    taught().save(path := tmp_path / "tuned.json")
    (program := rlmc.program(lambda P: kinds(P).filter_llm("Is it junk? {text}"))).load(path)
    assert "no prompts for filter" in caplog.text
    assert [p.signature.instructions for p in program.predictors()] == [HINT, "Is it junk?"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "Upgrade rlmc"),
        ("rlmc tuned prompts", "other", "holds no tuned prompts"),
        ('"demos": []', '"demos": 3', "no valid 'demos'"),
        ('"demos": []', '"demos": [{"text": "a"}]', "demo without 'kind'"),
        ('"demos": []', '"demos": [{"text": "a", "kind": "eggs"}]', "invalid kind"),
        ('"demos": []', '"demos": [', "not valid JSON"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, old, new, cause):
    taught().save(path := tmp_path / "tuned.json")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(rlmc.Refused, match=cause):
        (program := rlmc.program(kinds)).load(path)
        rlmc.run(program, TABLE, model=fake_model({}))
