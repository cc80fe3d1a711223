"""DSPy's own optimizers, unchanged, on all four operators and on the root's instruction."""

import re
from typing import Literal

import dspy
import pytest

import rlmc
from tests.provider import text_of
from tests.tuning.world import HINT, World, has_demos, is_run, is_spam

OPERATORS = {
    "kind": '"kind", which is one of',
    "filter": "then yes or no",
    "join": "L rows are",
    "verdict": "one answer for them all",
}
WORDS = ["prize", "voucher", "lunch", "voucher"]


def everything(P):
    rows = P.lines()
    return {
        "map": rows.map_llm("Sort it. {text}", kind=Literal["spam", "ham"]).select("kind"),
        "filter": rows.filter_llm("Is it junk? {text}").count(),
        "join": rows.join_llm(rows, "Are {left.text} and {right.text} junk?").count(),
        "reduce": rows.reduce_llm("Sort them all. {text}", verdict=str).select("verdict"),
    }


def rules(taught):
    # A rewritten instruction has none of the first one's words, so the rows' shape must tell.
    def answer(*values):
        spam = is_spam(values, taught)
        return spam if len(values) == 2 else "spam" if spam else "ham"

    return {"": answer}


def as_verdicts(call):
    if is_run(call) and OPERATORS["filter"] in call.prompt:
        call.reply = call.reply.replace("spam", "yes").replace("ham", "no")


def share_right(gold, prediction, *_):
    spam, word = gold.word != "lunch", "ham" if gold.word == "lunch" else "spam"
    right = {"map": [{"kind": word}], "filter": spam, "join": spam, "reduce": [{"verdict": word}]}
    return sum(prediction.value[name] == value for name, value in right.items()) / len(right)


def compiled(name, student, examples, metric, lm):
    few = {"metric_threshold": 1, "max_bootstrapped_demos": 2, "max_labeled_demos": 2}
    if name == "bootstrap":
        return dspy.BootstrapFewShot(metric, **few).compile(student, trainset=examples)
    if name == "random-search":
        optimizer = dspy.BootstrapFewShotWithRandomSearch(metric, num_candidate_programs=0, **few)
        return optimizer.compile(student, trainset=examples)
    if name == "mipro":
        optimizer = dspy.MIPROv2(metric, auto=None, num_candidates=3, **few)
        sets = {"trainset": examples, "valset": examples[1:2]}
        return optimizer.compile(student, **sets, num_trials=8, minibatch=False)
    if name == "gepa":
        optimizer = dspy.GEPA(
            metric, max_metric_calls=14, reflection_lm=lm, reflection_minibatch_size=1
        )
        return optimizer.compile(student, trainset=examples[1:2])
    if name == "simba":
        optimizer = dspy.SIMBA(metric=metric, bsize=3, num_candidates=2, max_steps=1)
        return optimizer.compile(student, trainset=examples[:3])
    optimizer = dspy.COPRO(metric=metric, breadth=2, depth=1)
    return optimizer.compile(student, trainset=examples[1:2])


NAMES = ["bootstrap", "random-search", "mipro", "gepa", "simba", "copro"]


@pytest.mark.parametrize("name", NAMES)
def test_changes_to_each_operator_reach_the_wire(name, tmp_path):
    examples = [dspy.Example(P=f"{w} {n}", word=w).with_inputs("P") for n, w in enumerate(WORDS)]
    names = [f"operators['{operator}']" for operator in OPERATORS]
    with (
        World(rules, names=names, after=as_verdicts) as world,
        dspy.context(lm=world.lm(), num_threads=1),
    ):
        with rlmc.Budget(calls=1000) as budget:
            tuned = compiled(name, rlmc.program(everything), examples, share_right, world.lm())
        assert budget.spent.calls == len(world.calls)
        tuned.save(tmp_path / "tuned.json")
        loaded = rlmc.program(everything)
        loaded.load(tmp_path / "tuned.json")
        world.calls.clear()
        prediction = loaded(P="voucher new")
    assert share_right(examples[1], prediction) == 1
    for operator, layout in OPERATORS.items():
        [call] = [call for call in world.calls if layout in call.prompt]
        predictor = tuned.operators[operator]
        assert HINT in call.prompt or has_demos(call)
        # The prompt names each {column} in words.
        words = re.split(r"{.*?}", predictor.signature.instructions)
        assert re.match(".*".join(map(re.escape, words)), text_of(call.body["messages"][0]))
        for demo in filter(lambda demo: "augmented" in demo, predictor.demos):
            text = demo["left_text" if operator == "join" else "text"]
            assert (text[0] if operator == "verdict" else text) in call.prompt


class RootWorld(World):
    def _answer(self, call, messages, last, size):
        if "Your output fields are" in text_of(messages[0]):
            return super()._answer(call, messages, last, size)
        taught = HINT in call.prompt or "<reply>" in call.prompt or self.is_lucky(call)
        call.reply = f"```python\nFinal = 'spam' if {is_spam(last, taught)} else 'ham'\n```"
        call.status, call.input_tokens, call.output_tokens = 200, size, 20
        return None


@pytest.mark.parametrize("name", NAMES)
def test_changes_to_the_root_reach_the_wire(name):
    def is_right(gold, prediction, *_):
        return float(prediction.value == ("ham" if "lunch" in gold.P else "spam"))

    examples = [dspy.Example(question="Spam?", P=w).with_inputs("question", "P") for w in WORDS]
    with RootWorld(names=["turn"]) as world, dspy.context(lm=world.lm(), num_threads=1):
        assert rlmc.Root()(question="Spam?", P="a voucher").value == "ham"
        tuned = compiled(name, rlmc.Root(), examples, is_right, world.lm())
        assert rlmc.ask("Spam?", "a voucher", root=tuned).value == "spam"
    assert HINT in world.calls[-1].prompt or "<reply>" in world.calls[-1].prompt
