"""Compare several answers about one row, and find their majority."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from rlmc.ir.rows import Row
from rlmc.ir.subqueries import with_labels
from rlmc.ir.tasks import Output, Task, agreement_of
from rlmc.ir.types import item_of, kind_of, members
from rlmc.ir.values import identity

VOTED_KINDS = ("map", "filter", "join")


def is_comparable(output: Output) -> bool:
    """Whether two answers that mean the same are equal. Free text can be put in many ways."""
    known = with_labels(output.type, lambda _: {"a label from a query": None})
    kind = kind_of(known)
    is_closed = members(item_of(known) if kind == "list" else known)
    return bool(is_closed) or kind in ("bool", "number", "date", "duration")


def choice_of(value: Any) -> Hashable:
    """The same for equal answers. The order of a list of labels means nothing."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple | set | frozenset):
        return frozenset(identity([item]) for item in value)
    return identity([value])


def kept_apart(task: Task, name: str) -> Task:
    """The same question, whose answers have a place of their own in the cache."""
    outer = task.sampling.get("rollout_id")
    rollout = name if outer is None else f"{outer} {name}"
    return replace(task, sampling={**task.sampling, "rollout_id": rollout})


class Majority:
    """Decides a task's rows from their ballots, which are the answers of the votes so far."""

    def __init__(self, task: Task) -> None:
        assert task.votes
        self.votes, self.quorum = task.votes, task.votes // 2 + 1
        self.tasks = [
            kept_apart(replace(task, votes=None), f"vote {n + 1}") for n in range(task.votes)
        ]
        self._voted = [output.name for output in task.outputs if is_comparable(output)]
        self._numbers = {o.name for o in task.outputs if kind_of(o.type) == "number"}
        self._reported = [output.name for output in task.outputs if task.kind == "map"]
        self._unanimous = dict.fromkeys(map(agreement_of, self._reported), 1.0)

    def is_certain(self, ballots: Sequence[Row]) -> bool:
        """Whether no vote that is missing could change the result."""
        missing = self.votes - len(ballots)
        if len(ballots) < self.quorum:
            return False
        if not missing or ballots.count(ballots[0]) == len(ballots):
            return True
        return all(_lead(ballots, name) > missing for name in self._voted)

    def is_split(self, ballots: Sequence[Row]) -> bool:
        return ballots.count(ballots[0]) < len(ballots) and any(
            _lead(ballots, name) < len(ballots) for name in self._voted
        )

    def is_tied(self, ballots: Sequence[Row]) -> bool:
        return any(_lead(ballots, name) == 0 for name in self._voted)

    def answer(self, ballots: Sequence[Row]) -> Row:
        """Free text, such as a reason, comes from the first ballot that agrees most."""
        if ballots.count(ballots[0]) == len(ballots):
            return ballots[0] | self._unanimous if self._reported else ballots[0]
        won = {name: self._winner(ballots, name) for name in self._voted}

        def agrees(ballot: Row, name: str, value: Any) -> bool:
            return choice_of(ballot[name]) == choice_of(value)

        row = max(ballots, key=lambda ballot: sum(agrees(ballot, *w) for w in won.items())) | won
        return row | {
            agreement_of(name): sum(agrees(b, name, row[name]) for b in ballots) / len(ballots)
            for name in self._reported
        }

    def _winner(self, ballots: Sequence[Row], name: str) -> Any:
        """A tie goes to the middle number, or else to the earliest vote."""
        counts = _counts(ballots, name)
        most = max(counts.values())
        leaders = [ballot[name] for ballot in ballots if counts[choice_of(ballot[name])] == most]
        if name in self._numbers and None not in leaders:
            return sorted(leaders)[(len(leaders) - 1) // 2]
        return leaders[0]


def _counts(ballots: Sequence[Row], name: str) -> Counter[Hashable]:
    return Counter([choice_of(ballot[name]) for ballot in ballots])


def _lead(ballots: Sequence[Row], name: str) -> int:
    first, second, *_ = *sorted(_counts(ballots, name).values(), reverse=True), 0
    return first - second
