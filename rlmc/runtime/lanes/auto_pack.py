"""`pack="auto"`: a lane that finds out how many rows a request can hold before it packs them."""

import asyncio
from dataclasses import dataclass, field, replace

from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.models.forms.base import Parts
from rlmc.phrases import counted
from rlmc.planner.pack_sizes import PackCheck, PackFinding, as_found, sized
from rlmc.runtime.cache import Cache
from rlmc.runtime.lanes import findings
from rlmc.runtime.lanes.lane import Lane, LaneContext
from rlmc.runtime.lanes.pack_trial import PackTrial
from rlmc.runtime.lanes.windowed import WindowedLane
from rlmc.runtime.ledger import Stop
from rlmc.runtime.outcomes import Outcome, Stopped

# Items. A multiple of every usual pack size, so that no window ends in a part-filled pack.
_WINDOW = 3000


@dataclass
class CheckState:
    """What all the lanes of one task share, so that a session checks it once."""

    cache: Cache
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    early: dict[Parts, None] = field(default_factory=dict)
    """The items that came while there were too few for a check."""
    reported: list[PackFinding] = field(default_factory=list)
    has_failed: bool = False


class AutoPackLane(WindowedLane):
    def __init__(self, context: LaneContext, check_state: CheckState) -> None:
        super().__init__(context)
        self._check_state, self._task = check_state, replace(self.form.task, auto_pack=False)
        self._once = replace(self._task, votes=None)
        self._alone = self._open(sized(self._once, 1))
        self._by_size: dict[int | None, Lane] = {}

    @property
    def window(self) -> int:
        return _WINDOW

    async def answer(self, items: list[Parts]) -> list[Outcome]:
        """An answer that was given alone, for the check or in any run, is never the worse one."""
        try:
            async with self._check_state.turn:
                task = await self._choose(items)
        except Stop as stop:
            return [answer or Stopped(stop.reason) for answer in self._lone_answers(items)]
        if task.pack not in self._by_size:
            self._by_size[task.pack] = self._open(task)
        lone = self._lone_answers(items)
        rest = [item for item, answer in zip(items, lone, strict=True) if not answer]
        self.stats.asked += len(items) - len(rest)
        self.stats.cached += len(items) - len(rest)
        packed = iter(await self._by_size[task.pack].ask(rest))
        return [answer or next(packed) for answer in lone]

    def _lone_answers(self, items: list[Parts]) -> list[Row | None]:
        return [None] * len(items) if self._task.votes else self._alone.recall(items)

    async def _choose(self, items: list[Parts]) -> Task:
        shared, name, note = self._check_state, self._task.name, self._gateway.note
        check = PackCheck(self.form, list(shared.early | dict.fromkeys(items)))
        if not (finding := check.known(findings.findings_of(shared.cache, self.form))):
            if shared.has_failed:
                return self._task
            new = [item for item in items if item not in shared.early]
            if len(shared.early) + len(new) <= check.sample:
                shared.early |= dict.fromkeys(new)
                return self._unchecked(
                    f"until it has more than {counted(check.sample, self._task.shape)}, which is "
                    "what a check takes"
                )
            if not check.sizes:
                return self._unchecked("since so few would fit in a pack that it saves little")
            trial = PackTrial(self._once, check, self._open, self._sampling.seed)
            sample = await trial.draw(list(shared.early), new)
            if not (finding := await trial.find(sample)):
                shared.has_failed = True
                note(f'pack="auto" could not check {name}, since most of its sample failed.')
                return self._task
            findings.keep(shared.cache, self.form, finding)
        shared.early = {}
        if finding not in shared.reported:
            shared.reported.append(finding)
            confidence = self._sampling.confidence  # the intervals' library is slow to import
            note(await asyncio.to_thread(findings.report, self.form, finding, confidence))
        return as_found(self._task, finding)

    def _unchecked(self, why: str) -> Task:
        """Votes need neighbours, and on so few rows their packs are small."""
        how = "packs are not checked" if self._task.votes else f"each {self._task.shape} goes alone"
        self._gateway.note(f'With pack="auto", in {self._task.name} {how} {why}.')
        return self._task if self._task.votes else sized(self._task, 1)
