"""The default optimizer. It tries the user's instructions, then labelled rows as demos.

It asks no model to write anything, so it works with the embedded model too.
"""

import random
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from rlmc.errors import Refused, unknown
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.ir.values import encode, jsonable
from rlmc.models.forms.rows import options_of
from rlmc.tuning.answering import Answer
from rlmc.tuning.evaluator import Evaluator
from rlmc.tuning.leaderboard import Leaderboard
from rlmc.tuning.predictor import output_fields, takes_demos

Instructions = Sequence[str] | Mapping[str, Sequence[str]]

_SIZES = (2, 4, 8)  # of the sets of demos. The smallest goes first, and so wins a tie.
_MOST_ROWS = 100  # from which demos are drawn


def read_instructions(given: Instructions, evaluator: Evaluator) -> dict[str, list[str]]:
    tasks = evaluator.by_name
    if not isinstance(given, Mapping):
        labelled = dict.fromkeys(target.task.name for target in evaluator.labelled.targets)
        if given and len(labelled) > 1:
            raise Refused(
                "Say which operator each instruction is for, as in --instruction NAME=TEXT or "
                f"instructions={{NAME: [...]}}. The operators are: {', '.join(tasks)}."
            )
        given = {next(iter(labelled)): given}
    for name, texts in given.items():
        if name not in tasks:
            raise Refused(unknown("operator", name, tasks))
        if not isinstance(texts, list | tuple) or not all(
            isinstance(text, str) and text.strip() for text in texts
        ):
            raise Refused(f"Instructions are a list of texts, not {texts!r:.100}.")
    return {name: [_as_sent(text, tasks[name]) for text in texts] for name, texts in given.items()}


def _as_sent(text: str, task: Task) -> str:
    """As in a program, slots after the last sentence only say what to send."""
    slots = "|".join(re.escape(f"{{{name}}}") for name in task.inputs)
    return re.sub(rf"(?<=[.?!:\n。？！：])(\s*({slots}))+\s*$", "", text).strip()


def try_instructions(leaderboard: Leaderboard, instructions: Mapping[str, Sequence[str]]) -> None:
    for name, texts in instructions.items():
        for text in texts:
            _try(leaderboard, name, instruction=text)


def try_demos(leaderboard: Leaderboard, seed: int) -> None:
    rng = random.Random(seed)
    for task in filter(takes_demos, leaderboard.evaluator.by_name.values()):
        if max(leaderboard.scores.values()) == 1:
            return
        start, cases = leaderboard.best, leaderboard.split.training[:_MOST_ROWS]
        pools = _pools(leaderboard, task, [leaderboard.answer(start, case) for case in cases])
        for size in _SIZES:
            for mistakes_first in (True, False):
                _try(leaderboard, task.name, demos=_draw(pools, size, mistakes_first, rng))


def _try(leaderboard: Leaderboard, name: str, **changes: Any) -> None:
    leaderboard.submit({**leaderboard.best, name: {**leaderboard.best[name], **changes}})


Pool = list[tuple[Row, bool]]
"""Demos with the same label, each with whether the model got it wrong."""


def _pools(leaderboard: Leaderboard, task: Task, answers: Sequence[Answer]) -> list[Pool]:
    targets = [t for t in leaderboard.evaluator.labelled.targets if t.task.name == task.name]
    fields, pools = output_fields(task), defaultdict(list)
    closed = [fields[output.name] for output in task.outputs if options_of(output)]
    for answer in answers:
        if task.name in answer.steps:
            _, inputs, outputs = answer.steps[task.name]
            known = answer.case.labels
            labels = {fields[t.output.name]: known[t.name] for t in targets if t.name in known}
            was_wrong = task.name in leaderboard.at_fault(answer)
            # Where a label is lacking, the model's own answer stands in, if the rest was right.
            if len(labels) == len(outputs) or not was_wrong:
                demo = jsonable(inputs | outputs) | labels
                pools[encode([demo[field] for field in closed])].append((demo, was_wrong))
    return list(pools.values())


def _draw(pools: Sequence[Pool], size: int, mistakes_first: bool, rng: random.Random) -> list[Row]:
    """Of each label in turn, and from the shorter ones, since every request pays for them."""
    queues = []
    for pool in rng.sample(pools, len(pools)):
        short = sorted(pool, key=lambda each: len(encode(each[0])))[: max(size, len(pool) // 2)]
        rng.shuffle(short)
        queues.append(sorted(short, key=lambda each: not (mistakes_first and each[1])))
    in_turn = [each[0] for turn in zip_longest(*queues) for each in turn if each]
    demos = list({encode(demo): demo for demo in in_turn}.values())[:size]
    return rng.sample(demos, len(demos))
