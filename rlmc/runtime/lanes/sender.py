"""Send a lane's packs until each item is answered or fails: retry, split, or give more room."""

import asyncio
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from rlmc.models import pictures
from rlmc.models.exchange import Fault, Reply, Request
from rlmc.models.forms import Form
from rlmc.models.forms.base import LEAST_OUTPUT, PACK_OUTPUT, SENDING
from rlmc.models.replies import RowIdsSlipped
from rlmc.phrases import counted
from rlmc.runtime.gateway import Gateway, Requeue
from rlmc.runtime.lanes.answers import Answers
from rlmc.runtime.ledger import BudgetHold, Stop
from rlmc.runtime.outcomes import Question, Stopped, Unanswered
from rlmc.runtime.stats import Stats
from rlmc.runtime.throttle import Order, backoff
from rlmc.tokens import count_tokens

_TRIES_ALONE = {"lost": 4, "unreadable": 3}
_TRIES_TOGETHER = 2  # before a pack is split, in case one of its rows is the cause
_MOST_SLIPS = 3  # by packs wider than any that the model has followed, before packs shrink
_GROWTH = 8  # of an output limit, when a cut reply does not show how much more it needs
_MOST_FOR_LABELS = 4096  # output tokens, for answers that should be short
_LONG_ROW = 1000  # tokens
_MOST_SKIPPED = 50  # long rows that the budget cannot take, before the rest are not tried
_MOST_REJECTED = 8  # lone rows rejected by a server that has yet to accept anything


@dataclass(frozen=True)
class PendingPack:
    """A pack that is still to be answered, and what its earlier tries have shown."""

    pack: list[Question]
    order: Order
    limits: tuple[float, ...]
    """The limits under which it was packed. If they change, it is packed again."""
    hold: BudgetHold | None = None
    failures: int = 0
    pause: float = 0
    output: int = 0
    """Tokens for the answers, if a reply was cut off at the form's own limit."""
    complaints: Mapping[Question | None, str] = field(default_factory=dict)
    """What was wrong with each last answer, or under None with the whole reply."""
    is_half: bool = False


def _with_complaint(work: PendingPack, complaint: str) -> PendingPack:
    return replace(work, complaints={**work.complaints, None: complaint})


@contextmanager
def _sending(form: Form, pack: list[Question]) -> Iterator[None]:
    """Timers and connections keep copies of the context, so the rows must not stay in it."""
    token = SENDING.set((form, lent := list(pack)))
    try:
        yield
    finally:
        lent.clear()
        SENDING.reset(token)


class Sender:
    def __init__(self, form: Form, answers: Answers, gateway: Gateway, stats: Stats) -> None:
        self.form, self.stats, self._answers, self._gateway = form, stats, answers, gateway
        self.stopped: Stopped | None = None
        self._widest_followed = self._rejected = self._skipped = self._slips = 0

    def send(self, pack: list[Question], order: Order, hold: BudgetHold | None) -> None:
        self._start(PendingPack(pack, order, self._limits, hold))

    @property
    def _limits(self) -> tuple[float, ...]:
        endpoint = self.form.endpoint
        return self.form.rows, self.form.stretch, endpoint.context, endpoint.most_output

    def _start(self, work: PendingPack) -> None:
        self._gateway.spawn(self._take_turn(work))

    async def _take_turn(self, work: PendingPack) -> None:
        with self._abandoned_on_error(work.pack):
            if work.pause:
                async with self._gateway.until_halted():
                    await asyncio.sleep(work.pause)
            async with self._gateway.turn(self.form.endpoint, work.order):
                await self._try(replace(work, pause=0))

    @contextmanager
    def _abandoned_on_error(self, pack: list[Question]) -> Iterator[None]:
        try:
            yield
        except Stop as stop:
            self._abandon(pack, stop.reason)
        except BaseException:
            self._abandon(pack, "interrupt")  # or whoever waits for these would wait for ever
            raise

    async def _try(self, work: PendingPack) -> None:
        if self.stopped and not work.hold:
            raise Stop(self.stopped.reason)
        if work.limits != self._limits:
            return self._repack(work, work.pack)
        alone, request = len(work.pack) == 1, self._request(work)
        stated = self.form.endpoint.stated_context
        if alone and request.messages and stated and request.tokens > stated:
            return self._fail(work, "overflow", f"it has about {request.tokens:,} tokens")
        if request.pictures:
            async with self._gateway.until_halted():
                request, problems = await asyncio.to_thread(pictures.loaded, request)
            if problems:
                return self._without_damaged(work, problems)
        attempt = self._gateway.send(self.form.endpoint, request, self.stats, work.hold, alone)
        return await self._follow(work, request, attempt)

    async def _follow(self, work: PendingPack, request: Request, attempt: Awaitable[Reply]) -> None:
        """Wait for an attempt, and act on how it ends."""
        try:
            with _sending(self.form, work.pack):
                reply = await attempt
        except Requeue:
            self._start(work)
        except Fault as fault:
            self._after_fault(work, request, fault)
        except Stop as stop:
            if self._gateway.halted or stop.reason == "calls":
                raise
            self._near_cap(work, stop)
        else:
            self._read(work, request, reply)

    def _request(self, work: PendingPack) -> Request:
        positions = [(None, None), *enumerate(work.pack)] if work.complaints else []
        complaints = {at: work.complaints[key] for at, key in positions if key in work.complaints}
        request, endpoint = self.form.request(work.pack, complaints), self.form.endpoint
        raised = min(work.output + endpoint.thinking, endpoint.ceiling(request.tokens))
        return replace(request, limit=max(request.limit, raised)) if work.output else request

    def _without_damaged(self, work: PendingPack, problems: Mapping[str, str]) -> None:
        """Fail the items whose pictures cannot be read. Nothing has been sent."""
        rest = []
        for question in work.pack:
            marks = pictures.marks_in("".join(question.parts))
            if problem := next(filter(None, map(problems.get, marks)), None):
                self._fail(replace(work, pack=[question]), "picture", problem)
            else:
                rest.append(question)
        if len(rest) == len(work.pack):  # so it is in an example, or is sent once for all rows
            raise self._gateway.give_up(next(iter(problems.values())))
        self._repack(work, rest)

    def _near_cap(self, work: PendingPack, stop: Stop) -> None:
        """Near a cap, a smaller pack may still fit, and so may the rows after a long one."""
        if len(work.pack) > 1:
            return self._split(work)
        if self.form.task.shape != "group":  # a reduce divides its own steps
            kind = self.form.task.kind
            self._skipped += 1
            is_long = (
                kind in ("map", "filter", "extract")
                and self.form.size(work.pack[0].parts[0]) > _LONG_ROW
            )
            if not is_long or self._skipped > _MOST_SKIPPED:
                raise stop
            self._gateway.note(
                f"{self.form.task.name} left out a long row, since the most that it could cost "
                "is more than the budget has left."
            )
        return self._give_up(work.pack, Stopped(stop.reason))

    def _read(self, work: PendingPack, request: Request, reply: Reply) -> None:
        if reply.filtered:
            return self._split_or_fail(work, "refused", "the provider's content filter refused it")
        try:
            reading = self.form.read(work.pack, reply)
        except RowIdsSlipped as slip:
            return self._after_slip(work, str(slip))
        found = [(work.pack[at], row) for at, row in reading.items() if isinstance(row, dict)]
        if reply.cut_off and request.messages:
            return self._after_cut(work, request, reply, len(found) / len(work.pack))
        complaints: dict[Question | None, str] = {
            work.pack[at]: str(why) for at, why in reading.items() if isinstance(why, ValueError)
        }
        complaints.update(self._answers.accept(found).items())
        rest = [question for question in work.pack if question.outcome is None]
        self.stats.settled += len(work.pack) - len(rest)
        if followed := 2 * len(found) >= len(work.pack):
            self._widest_followed = max(self._widest_followed, self.form.width(work.pack))
            self._fit_limits(work, reply)
        if not rest:
            return None
        what = "was cut off" if reply.cut_off else "could not be read"
        error = f"the reply {what}: {reply.text!r:.120}"
        if rest[0] in complaints:
            error = f"the answer was rejected: {complaints[rest[0]]}"
        earlier = {key: why for key, why in work.complaints.items() if key}
        retry = replace(work, pack=rest, complaints=earlier | complaints)
        if not reading:
            retry = _with_complaint(retry, "it was not in the format that was asked for")
        if len(rest) < len(work.pack) and (followed or reply.cut_off):
            return self._repack(replace(retry, failures=0), rest)
        if not followed and not reply.cut_off and work.failures + 1 >= _TRIES_TOGETHER:
            self._shrink_packs(work)
        return self._retry(retry, "unreadable", error)

    def _after_slip(self, work: PendingPack, what: str) -> None:
        """Halve the pack at once, since a model tends to slip on the same row again."""
        if len(work.pack) == 1:
            return self._retry(
                _with_complaint(work, what), "unreadable", f"the reply was rejected: {what}"
            )
        if not work.is_half and self.form.width(work.pack) > self._widest_followed:
            self._slips += 1
            if self._slips % _MOST_SLIPS == 0:
                self._shrink_packs(work)
        return self._split(work, slipped=True)

    def _after_cut(self, work: PendingPack, request: Request, reply: Reply, share: float) -> None:
        """Only a reply's end shows whether it slipped, so even its whole answers are not kept.

        The `share` of the pack that it reached tells how much room the next try needs.
        """
        endpoint = self.form.endpoint
        ceiling = endpoint.ceiling(request.tokens)
        most = ceiling if self.form.open_ended else min(ceiling, _MOST_FOR_LABELS)
        room = max(LEAST_OUTPUT, request.limit - endpoint.thinking)
        ran_out = (reply.output_tokens or request.limit) >= 0.9 * request.limit
        error = f"the reply was cut off: {reply.text!r:.120}"
        if not ran_out or (share == 1 and work.output):  # more room would not help
            if share and work.failures + 1 >= _TRIES_TOGETHER:
                self._shrink_packs(work)
            work = _with_complaint(work, "it went on after the last answer") if ran_out else work
            return self._retry(work, "unreadable", error)
        if len(work.pack) == 1 and (room >= most or request.limit >= ceiling):
            failures = max(work.failures, 1)  # so long a reply is dear, so it gets one more try
            work = _with_complaint(replace(work, failures=failures), "it was too long")
            return self._retry(work, "unreadable", error)
        work = replace(work, output=int(room * (2 / share if 0 < share < 1 else _GROWTH)))
        if request.limit >= ceiling:
            most = min(most, work.output - 1)  # only a smaller pack can help
        return self._start_within(work, most)

    def _start_within(self, work: PendingPack, most: int) -> None:
        """Send the pack in as many parts as keep each one's output within `most` tokens."""
        if len(work.pack) == 1 or work.output <= min(most, PACK_OUTPUT):
            return self._start(replace(work, output=min(work.output, most)))
        for half in self._halves(work):
            self._start_within(half, most)
        return None

    def _fit_limits(self, work: PendingPack, reply: Reply) -> None:
        """Later packs get the room that this one needed. It falls again if replies are short."""
        form = self.form
        if work.output or form.stretch > 1:
            used = max(
                count_tokens(reply.text), (reply.output_tokens or 0) - form.endpoint.thinking
            )
            needed = 1.5 * used / form.ample_output(work.pack)
            if work.output and needed > form.stretch:
                form.stretch = min(needed, _GROWTH * form.stretch)
            elif needed < form.stretch / 4:
                form.stretch = max(1, form.stretch / 2)

    def _shrink_packs(self, work: PendingPack) -> None:
        width, form = self.form.width(work.pack), self.form
        if width > max(1, self._widest_followed) and width // 2 < form.rows and form.rows > 1:
            form.rows = max(width // 2, self._widest_followed, 1)
            self._gateway.note(
                f"{form.endpoint.name} could not follow the packed format for {form.task.name}, "
                f"so packs now hold at most {counted(form.rows, 'row')}."
            )

    def _after_fault(self, work: PendingPack, request: Request, fault: Fault) -> None:
        throttle = self._gateway.throttle(self.form.endpoint)
        if fault.kind == "lost":
            # In an outage a retry goes to the back of the queue, so no row uses up its tries.
            order = (0, next(self._gateway.serials)) if throttle.is_down else work.order
            pause = backoff(work.failures, 4)
            return self._retry(replace(work, order=order, pause=pause), "lost", str(fault))
        if fault.kind == "overflow" and len(work.pack) == 1 and self._may_fit(work, request):
            return self._repack(work, work.pack)
        if fault.kind == "rejected" and len(work.pack) == 1 and not throttle.has_answered:
            self._rejected += 1
            if self._rejected >= _MOST_REJECTED:
                raise self._gateway.give_up(f"Every request is rejected. {fault}")
        return self._split_or_fail(work, fault.kind, str(fault))

    def _may_fit(self, work: PendingPack, request: Request) -> bool:
        """Whether the overflow may have come from the room left for the answer."""
        least = LEAST_OUTPUT if self.form.task.shape != "group" else self.form.likely_output([])
        return least <= self._request(work).limit < request.limit

    def _retry(self, work: PendingPack, cause: str, error: str) -> None:
        work = replace(work, failures=work.failures + 1)
        if work.failures < (_TRIES_ALONE[cause] if len(work.pack) == 1 else _TRIES_TOGETHER):
            self._start(work)
        else:
            self._split_or_fail(work, cause, error)

    def _split_or_fail(self, work: PendingPack, cause: str, error: str) -> None:
        if len(work.pack) == 1:
            self._fail(work, cause, error)
        else:
            self._split(work)

    def _split(self, work: PendingPack, slipped: bool = False) -> None:
        for half in self._halves(work, slipped):
            self._start(half)

    def _halves(self, work: PendingPack, slipped: bool = False) -> Iterator[PendingPack]:
        for at, half in enumerate(self.form.halves(work.pack, slipped)):
            yield replace(
                work,
                pack=half,
                order=(*work.order, at),
                failures=min(work.failures, 1) if len(half) > 1 else 0,
                output=work.output * len(half) // len(work.pack),
                is_half=True,
            )

    def _repack(self, work: PendingPack, questions: list[Question]) -> None:
        for pack in self.form.packs(questions):
            self._start(replace(work, pack=pack, limits=self._limits))

    def _fail(self, work: PendingPack, cause: str, error: str) -> None:
        if cause == "overflow":
            error = (
                f"the row is too long for {self.form.endpoint.name} ({error.rstrip('.')}). "
                "Split the text with P.chunks(), or use a model with a larger context."
            )
        self.stats.settled += 1
        work.pack[0].settle(Unanswered(error, cause))

    def _abandon(self, pack: list[Question], reason: str) -> None:
        self.stopped = self.stopped or Stopped(reason)
        self._give_up(pack, self.stopped)

    def _give_up(self, pack: list[Question], stopped: Stopped) -> None:
        for question in pack:
            if question.outcome is None:
                self._answers.questions.pop(question.key, None)
                question.settle(stopped)
