"""What survives tuning, and what is said when an optimizer gets nowhere."""

import json
from typing import Literal

import dspy
import pytest

import rlmc
from tests.tuning.world import HINT, TABLE, World, is_run, kinds

MEANING = "an SMS,\nas it was received"


class Sort(dspy.Signature):
    """Sort this message."""

    text: str = dspy.InputField(desc=MEANING)
    kind: Literal["spam", "ham"] = dspy.OutputField()


def by_signature(P):
    return P.rows().map_llm(Sort)


@pytest.mark.parametrize("instruction", [HINT, f"{HINT}\ntext: {MEANING}"])
def test_a_tuned_instruction_keeps_the_description_of_an_input(instruction):
    with World(from_demos=False) as world:
        tuned = rlmc.tune(by_signature, TABLE, instructions=[instruction], model=world.model())
    assert tuned.changes and all(call.prompt.count(MEANING) == 1 for call in world.calls)
    field = tuned.program.operators["kind"].signature.input_fields["text"]
    assert field.json_schema_extra["desc"] == MEANING


def test_a_released_file_for_a_signature_with_descriptions_loads(tmp_path):
    written = {
        "kind": "map",
        "instruction": f"Sort this message.\ntext: {MEANING}",
        "inputs": ["text"],
        "outputs": {"kind": "'spam' | 'ham'"},
    }
    state = {"written": written, "instruction": HINT, "demos": []}
    content = {"format": "rlmc tuned prompts", "version": 1, "operators": {"kind": state}}
    (tmp_path / "tuned.json").write_text(json.dumps(content))
    program = rlmc.program(by_signature)
    program.load(tmp_path / "tuned.json")
    with World() as world:
        [row] = rlmc.run(program, [{"text": "voucher"}], model=world.model()).value
    assert row["kind"] == "spam" and MEANING in world.calls[0].prompt


@pytest.mark.parametrize(
    ("optimizer", "reply"), [("simba", "Sure!"), ("copro", "Sure!"), ("gepa", " ")]
)
def test_it_is_said_when_no_reply_to_the_optimizer_could_be_read(optimizer, reply):
    def garble(call):
        call.reply = call.reply if is_run(call) else reply

    with World(from_demos=False, after=garble) as world:
        result = rlmc.tune(kinds, TABLE, optimizer=optimizer, model=world.model())
    assert result.stopped == "optimizer" and "None of the replies" in str(result)
