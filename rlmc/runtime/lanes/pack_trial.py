"""Ask a sample alone and in packs of several sizes, and find the largest that does no harm.

A noisy model disagrees with itself in packs of any size, and asking alone twice cannot show by how
much, since equal requests get equal replies. So each size is measured against small packs: it does
harm if its answer is the further from the lone one more often than theirs is.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import islice
from random import Random
from typing import Any

from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.ir.types import kind_of
from rlmc.ir.values import unwrapped
from rlmc.ir.votes import choice_of, is_comparable
from rlmc.models.forms import Item
from rlmc.models.forms.base import Parts
from rlmc.planner.pack_sizes import Agreement, PackCheck, PackFinding, as_found, sized
from rlmc.runtime.lanes.lane import Lane
from rlmc.runtime.ledger import Stop
from rlmc.runtime.outcomes import Stopped
from rlmc.statistics.tails import sign_test

# The most that the chance of blaming a harmless size may be.
_RISK_LARGEST, _RISK_SMALLEST = 0.025, 0.01
_RISK_BETWEEN = 0.15  # a model that is known to tire gets less benefit of the doubt
_CLOSE = 0.05  # fractional numbers agree if they are within this share of each other
_BLOCKS_SEARCHED = 8
_HARM = "which do harm"

Answered = dict[Parts, Row]


class PackTrial:
    def __init__(
        self, task: Task, check: PackCheck, lane_for: Callable[[Task], Lane], seed: int
    ) -> None:
        self._task, self._lane_for, self._seed = task, lane_for, seed
        self._check = check
        self._outputs = [output for output in task.outputs if is_comparable(output)]
        self._numbers = {o.name for o in task.outputs if kind_of(o.type) == "number"}
        self._unfollowed: set[int] = set()
        self._stopped: Stopped | None = None

    async def draw(self, paid: list[Parts], items: list[Parts]) -> list[Parts]:
        """The sample. Rows that have been asked alone already are `paid` for."""
        rng, count = Random(f"{self._seed} sample"), self._check.sample
        if self._task.shape == "row":
            return paid + rng.sample(items, max(0, count - len(paid)))
        # Few pairs match, so a plain sample could not show a model that misses matches. Some
        # blocks are judged as usual, and up to half of the sample is from their matches.
        lane, seen = self._lane_for(as_found(self._task, None)), Answered()
        blocks = lane.form.packs([Item(item) for item in paid + items])
        for block in islice(blocks, _BLOCKS_SEARCHED):
            seen |= await self._answers(lane, [item.parts for item in block])
            self._raise_if_stopped()
            if len(seen) >= count and sum(said["match"] for said in seen.values()) >= count // 2:
                break
        pairs = rng.sample(list(seen), len(seen))
        matches = [pair for pair in pairs if seen[pair]["match"]][: count // 2]
        return list(dict.fromkeys(matches + pairs))[:count]

    async def find(self, sample: list[Parts]) -> PackFinding | None:
        """None if too few of the sample get an answer. Raises Stop."""
        largest, *between, smallest = self._check.sizes
        asked = [self._ask(sample, size) for size in (1, smallest, largest)]
        alone, small, large = await asyncio.gather(*asked)
        self._raise_if_stopped()
        if 2 * len(alone.keys() & small.keys() & large.keys()) <= len(sample):
            return None
        # Large packs judge between small ones and none. If any packing adds mistakes, small packs
        # are the odd ones out. If it sways all packs the same way, the lone answers are.
        odd = min(self._chance(small, alone, large), self._chance(alone, small, large))
        last = self._agreement(smallest, small, alone, odd <= _RISK_SMALLEST)
        chance = self._chance(large, small, alone)
        found = [
            self._agreement(largest, large, alone, bool(last.verdict) or chance <= _RISK_LARGEST)
        ]
        for size in between:
            if found[-1].verdict and not last.verdict:
                chance = self._chance(packed := await self._ask(sample, size), small, alone)
                self._raise_if_stopped()
                found.append(self._agreement(size, packed, alone, chance <= _RISK_BETWEEN))
        harmless = [each.size for each in (*found, last) if not each.verdict]
        return PackFinding(max(harmless, default=1), [*found, last], self._check.tokens)

    async def _ask(self, sample: list[Parts], size: int) -> Answered:
        lane = self._lane_for(sized(self._task, size))
        first, *rest = self._check.batches(sample, size, self._seed)
        found = await self._answers(lane, first)  # which shows how long a block's reply is
        for more in await asyncio.gather(*[self._answers(lane, batch) for batch in rest]):
            found |= more
        if lane.form.rows < size:  # so these answers came from smaller packs
            self._unfollowed.add(size)
        return {item: found[item] for item in sample if item in found}

    async def _answers(self, lane: Lane, items: Sequence[Parts]) -> Answered:
        found = {}
        for item, outcome in zip(items, await lane.ask(items), strict=True):
            if isinstance(outcome, Stopped):
                self._stopped = outcome
            elif isinstance(outcome, dict):
                found[item] = outcome
        return found

    def _raise_if_stopped(self) -> None:
        if self._stopped:
            raise Stop(self._stopped.reason)

    def _chance(self, suspect: Answered, other: Answered, judge: Answered) -> float:
        """Of the suspect's being the further from the judge so often, if it is as good."""
        return sign_test(
            sum(
                _sign(self._gap(name, suspect[item], said) - self._gap(name, other[item], said))
                for name in (output.name for output in self._outputs)
            )
            for item, said in judge.items()
            if item in suspect and item in other
        )

    def _gap(self, name: str, one: Row, other: Row) -> float:
        a, b = unwrapped(one[name]), unwrapped(other[name])
        if name in self._numbers and a != b:
            return math.inf if None in (a, b) else abs(float(a) - float(b))
        return choice_of(a) != choice_of(b)

    def _agreement(self, size: int, packed: Answered, alone: Answered, harms: bool) -> Agreement:
        both = [(packed[item], said) for item, said in alone.items() if item in packed]
        agreed = sum(all(_agree(a[o.name], b[o.name]) for o in self._outputs) for a, b in both)
        unfollowed = "which the model could not follow" if size in self._unfollowed else ""
        return Agreement(size, agreed, len(both), unfollowed or (_HARM if harms else ""))


def _sign(difference: float) -> int:
    return (difference > 0) - (difference < 0)


def _agree(a: Any, b: Any) -> bool:
    if isinstance(a, float | Decimal) and isinstance(b, float | Decimal):
        return math.isclose(a, b, rel_tol=_CLOSE)
    return choice_of(a) == choice_of(b)
