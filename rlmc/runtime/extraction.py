"""Make one answer of the answers for a document's parts. Runs and evaluations share this."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from rlmc.ir.extraction import Extracted, Findings, as_row, disputes, findings_in
from rlmc.ir.figures import appears, figures_in
from rlmc.ir.quotes import Quote
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.models.forms.extract import chosen, rivals_item
from rlmc.planner.parts import Part, part_size
from rlmc.planner.quoting import quotable_in
from rlmc.runtime.lanes.lane import Lane
from rlmc.runtime.outcomes import Outcome, Stopped, Unanswered
from rlmc.runtime.quoting import placed_in


class PartMerger:
    def __init__(self, task: Task, chooser: Lane | None) -> None:
        """There is no `chooser` if every output is a list."""
        self._task, self._chooser = task, chooser
        self._figures, self._unseen = 0, Counter[str]()

    async def merged(self, parts: Sequence[Part], outcomes: Sequence[Outcome]) -> Outcome:
        """A part that has no answer may be the one that states a value, so nothing is known."""
        answers = []
        for number, (part, outcome) in enumerate(zip(parts, outcomes, strict=True), 1):
            if isinstance(outcome, dict):
                outcome = placed_in(outcome, [part.values], self._texts)
            if not isinstance(outcome, dict):
                return _in_part(outcome, number, len(parts))
            answers.append(outcome)
        findings = findings_in(self._task, answers)
        while rivals := disputes(self._task, findings):
            if not isinstance(settled := await self._round(rivals, len(parts)), dict):
                return settled
            findings |= settled
        try:
            row = as_row(self._task, findings)
        except ValueError as error:
            return Unanswered(str(error), "unreadable")
        self._count_figures(findings)
        return row

    def _texts(self, values: Row) -> Iterator[str | Quote]:
        return quotable_in(self._task, values.values())

    async def _round(self, rivals: Findings, parts: int) -> Findings | Unanswered | Stopped:
        """As many rivals as fit a request give way to the one that the model chooses."""
        assert self._chooser
        room = part_size(self._chooser.form) / len(rivals)
        shown = {name: found[: self._fitting(found, room)] for name, found in rivals.items()}
        [outcome] = await self._chooser.ask([rivals_item(shown, parts)])
        if isinstance(outcome, Unanswered):
            error = f"its parts disagree on {' and '.join(rivals)}, and {outcome.error}"
            return Unanswered(error, outcome.cause)
        if isinstance(outcome, Stopped):
            return outcome
        left: Findings = {}
        for name, found in shown.items():
            if (at := chosen(outcome[name], [each.value for each in found])) is None:
                return Unanswered(f"the model chose none of the values for {name}", "unreadable")
            left[name] = [found[at], *rivals[name][len(found) :]]
        return left

    def _fitting(self, found: list[Extracted], room: float) -> int:
        assert self._chooser
        sizes = (self._chooser.form.size(rivals_item({"": [each]}, 0)[0]) for each in found)
        return max(2, sum(total <= room for total in accumulate(sizes)))

    def _count_figures(self, findings: Findings) -> None:
        for name, found in findings.items():
            seen = [appears(f, each.quote.text) for each in found for f in figures_in(each.value)]
            self._figures += len(seen)
            self._unseen[name] += seen.count(False)

    @property
    def note(self) -> str | None:
        """How many numbers and dates their own quotes do not bear out."""
        if not (unseen := +self._unseen):
            return None
        where = ", ".join(f"{count:,} in {name}" for name, count in unseen.items())
        verb = "does not appear in its" if unseen.total() == 1 else "do not appear in their"
        return (
            f"{self._task.name}: {unseen.total():,} of {self._figures:,} numbers and dates "
            f"{verb} own quote ({where}). Such a value was written in words, worked out, or wrong."
        )


def _in_part(outcome: Unanswered | Stopped, number: int, count: int) -> Outcome:
    if isinstance(outcome, Stopped):
        return outcome
    error = outcome.error
    if outcome.cause == "overflow":
        error = "it is too long for the model. State the model's context, and parts will fit it."
    return Unanswered(
        f"in part {number} of {count}, {error}" if count > 1 else error, outcome.cause
    )
