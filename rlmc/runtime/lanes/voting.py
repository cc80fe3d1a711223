"""`using(votes=n)`: ask about each item in different packs, until its majority is certain."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from rlmc.ir.rows import Row
from rlmc.ir.tasks import agreement_of
from rlmc.ir.votes import Majority, is_comparable
from rlmc.models.forms.base import PACK_ROWS, Parts
from rlmc.models.forms.repacking import Repacker, shuffled_pairs
from rlmc.phrases import counted
from rlmc.runtime.lanes.lane import Lane
from rlmc.runtime.lanes.windowed import WindowedLane
from rlmc.runtime.outcomes import Outcome, Question, Stopped, Unanswered


class VotingLane(WindowedLane):
    decided = split = tied = 0

    @cached_property
    def _majority(self) -> Majority:
        return Majority(self.form.task)

    @cached_property
    def _voters(self) -> list[Lane]:
        if self.form.endpoint.embedded or self.form.rows == 1:
            self._gateway.note(
                f"{self.form.endpoint.name} sees each row of {self.form.task.name} alone, so its "
                "votes repeat one request, and agree unless the model answers at random."
            )
        return [self._open(task) for task in self._majority.tasks]

    @property
    def window(self) -> int:
        """Enough for full packs whose rows never meet twice."""
        return max(self.form.rows, PACK_ROWS) ** 2

    @property
    def repeats(self) -> int:
        return self._majority.quorum

    async def answer(self, items: list[Parts]) -> list[Outcome]:
        majority, neighbours = self._majority, None
        if self.form.task.shape == "row":
            # An item is new if it lacks the last of the votes that every item needs.
            known = self._voters[majority.quorum - 1].recall(items)
            new = [item for item, answer in zip(items, known, strict=True) if not answer]
            neighbours = Repacker(self.form, new or items, self._sampling.seed)
        ballots: dict[Parts, list[Row]] = {item: [] for item in items}
        gaps: dict[Parts, list[Unanswered | Stopped]] = defaultdict(list)
        # No item is decided by fewer than a quorum, so those votes go out together.
        later = ([vote] for vote in range(majority.quorum, majority.votes))
        undecided = items
        for votes in (range(majority.quorum), *later):
            for found in await asyncio.gather(
                *[self._vote(v, undecided, neighbours) for v in votes]
            ):
                for item, outcome in found:
                    if isinstance(outcome, dict):
                        ballots[item].append(outcome)
                    else:
                        gaps[item].append(outcome)
            undecided = [
                item
                for item in undecided
                if not (majority.is_certain(ballots[item]) or self._is_lost(gaps.get(item, ())))
            ]
        return [self._outcome(ballots[item], gaps.get(item, ())) for item in items]

    async def _vote(
        self, vote: int, items: list[Parts], neighbours: Repacker | None
    ) -> Iterable[tuple[Parts, Outcome]]:
        lane = self._voters[vote]
        if not neighbours:
            items = shuffled_pairs(items, f"{self._sampling.seed} {vote}")
            return zip(items, await lane.ask(items), strict=True)
        cached = {item: None for item, row in zip(items, lane.recall(items), strict=True) if row}
        unasked = [item for item in items if item not in cached]
        entries: list[tuple[Parts, Outcome | Question]] = []
        for pack in [list(cached), *neighbours.packs(unasked, vote / self._majority.votes)]:
            entries += zip(pack, lane.submit(pack), strict=True)
            lane.flush()
        return [(item, await e.wait() if isinstance(e, Question) else e) for item, e in entries]

    def _is_lost(self, gaps: Sequence[Unanswered | Stopped]) -> bool:
        too_many = len(gaps) > self._majority.votes - self._majority.quorum
        return too_many or any(isinstance(gap, Stopped) for gap in gaps)

    def _outcome(self, ballots: list[Row], gaps: Sequence[Unanswered | Stopped]) -> Outcome:
        """A vote that failed could have gone any way, so the others must decide without it."""
        if not self._majority.is_certain(ballots):
            gap = max(gaps, key=lambda gap: isinstance(gap, Stopped))
            if isinstance(gap, Stopped) or not ballots:
                return gap
            return Unanswered(f"a vote that could decide it failed: {gap.error}", gap.cause)
        self.decided += 1
        if self._majority.is_split(ballots):
            self.split += 1
            self.tied += self._majority.is_tied(ballots)
        return self._majority.answer(ballots)


def disagreements(lanes: Iterable[Lane]) -> Iterator[str]:
    """A sentence for each operator whose votes were not all the same."""
    by_name = defaultdict[str, list[VotingLane]](list)
    for lane in _voting(lanes):
        by_name[lane.form.task.name].append(lane)
    for name, some in by_name.items():
        if not (split := sum(lane.split for lane in some)):
            continue
        task, decided = some[0].form.task, sum(lane.decided for lane in some)
        said = f"The votes of {name} differed on {split:,} of {counted(decided, task.shape)}"
        if tied := sum(lane.tied for lane in some):
            said += f", and tied on {tied:,}, where the first vote or the middle number stands"
        shown = " or ".join(f"{agreement_of(o.name)} < 1" for o in task.outputs if is_comparable(o))
        yield f'{said}. where("{shown}") lists them.' if task.kind == "map" else f"{said}."


def _voting(lanes: Iterable[Lane]) -> Iterator[VotingLane]:
    for lane in lanes:
        if isinstance(lane, VotingLane):
            yield lane
        elif isinstance(lane, WindowedLane):
            yield from _voting(lane.inner)
