"""A lane that takes its answers from an earlier process's job, where that has its rows."""

from collections.abc import Sequence
from dataclasses import replace

from rlmc.models.forms.base import Parts
from rlmc.runtime.batches.gateway import BatchGateway
from rlmc.runtime.batches.resuming import Claim
from rlmc.runtime.lanes.answers import Answers, keys_of
from rlmc.runtime.lanes.lane import Lane, LaneContext
from rlmc.runtime.lanes.sender import PendingPack, Sender
from rlmc.runtime.outcomes import Outcome, Question


class _ResumingSender(Sender):
    _gateway: BatchGateway

    async def resume(self, pack: list[Question], depth: int, claim: Claim) -> None:
        """Treat the job's result as this pack's first try."""
        work = PendingPack(pack, (-depth, next(self._gateway.serials)), self._limits)
        request = replace(self._request(work), limit=claim.entry.limit)
        # What was sent may have been larger: by a complaint, or by pictures not yet read here.
        vars(request)["most_tokens"] = claim.entry.worst.input_tokens
        with self._abandoned_on_error(pack):
            await self._follow(work, request, self._gateway.collect(claim, request, self.stats))


class BatchLane(Lane):
    _gateway: BatchGateway
    _sender: _ResumingSender

    def __init__(self, context: LaneContext, answers: Answers) -> None:
        super().__init__(context, answers)
        self._sender = _ResumingSender(self.form, answers, self._gateway, self.stats)
        self._resumed: set[Question] = set()

    def _enter(self, items: Sequence[Parts]) -> list[Outcome | Question]:
        earlier, form = self._gateway.earlier, self.form
        for item in items if earlier.has(form.digest) else ():
            if claim := earlier.claim(form.digest, item, self._symmetric, form.endpoint):
                self._resume(claim)
        entries = super()._enter(items)
        if self._resumed:  # these were on their way, but not for the sake of an equal row
            first = self._resumed.intersection(e for e in entries if type(e) is Question)
            self.stats.duplicates -= len(first)
            self._resumed -= first
        return entries

    def _resume(self, claim: Claim) -> None:
        items = claim.entry.items
        keys = keys_of(items, self._symmetric)
        pack = [Question(item, key, None) for item, key in zip(items, keys, strict=True)]
        for question in pack:
            self._answers.questions.setdefault(question.key, question)
        self._resumed.update(pack)
        self._gateway.spawn(self._sender.resume(pack, self._depth, claim))
