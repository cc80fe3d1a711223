"""One operator's way through the gateway: deduplicate, look up, pack, and ask until settled."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rlmc.models.exchange import Fault, Reply, Request
from rlmc.models.forms import Form
from rlmc.models.forms.base import LEAST_OUTPUT, PACK_OUTPUT, Parts, unordered
from rlmc.models.replies import Slipped
from rlmc.phrases import counted
from rlmc.runtime.answers import Answers
from rlmc.runtime.cache import key_of
from rlmc.runtime.gateway import Again, Gateway
from rlmc.runtime.ledger import Hold, Stop
from rlmc.runtime.outcomes import Outcome, Question, Stopped, Unanswered
from rlmc.runtime.stats import Stats
from rlmc.runtime.throttle import Order, backoff
from rlmc.tokens import count_tokens

_TRIES_ALONE = {"lost": 4, "unreadable": 3}
_TRIES_TOGETHER = 2  # before a pack is split, in case one of its rows is the cause
_MOST_SLIPS = 3  # by packs wider than any that the model has followed, before packs shrink
_GROWTH = 8  # of an output limit, when a cut reply does not show how much more it needs
_MOST_FOR_LABELS = 4096  # output tokens, for answers that should be short
_FIRST_ITEMS = 100
_LONG_ROW = 1000  # tokens
_MOST_TOO_DEAR = 50  # long rows that the budget cannot take, before the rest are not tried
_HOPELESS = 8  # lone rows rejected by a server that has yet to accept anything


@dataclass(frozen=True)
class Job:
    pack: list[Question]
    order: Order
    limits: tuple[float, ...]
    """Those under which it was packed."""
    hold: Hold | None = None
    strikes: int = 0
    pause: float = 0
    output: int = 0
    """Tokens for the answers, if a reply was cut off at the form's own limit."""
    complaints: Mapping[Question | None, str] = field(default_factory=dict)
    """What was wrong with each last answer, or under None with the whole reply."""
    is_half: bool = False


def _told(job: Job, complaint: str) -> Job:
    return replace(job, complaints={**job.complaints, None: complaint})


class Lane:
    def __init__(
        self,
        form: Form,
        answers: Answers,
        gateway: Gateway,
        stats: Stats,
        depth: int = 0,
        symmetric: bool = False,
    ) -> None:
        """Deeper lanes go first, so that rows finish before new ones start."""
        self.form, self.stats = form, stats
        self.waiting: list[Question] = []
        """The pack that is not full yet."""
        self.first: list[tuple[Parts, Outcome | Question]] = []
        """The first items, with their answers, for an optimizer to learn from."""
        self.stopped: Stopped | None = None
        self._answers, self._gateway = answers, gateway
        self._depth, self._symmetric = depth, symmetric
        self._widest_followed = self._rejected = self._too_dear = self._slips = 0

    def submit(self, items: Sequence[Parts]) -> list[Outcome | Question]:
        """Full packs set off at once. The rest wait for more items, or for `flush`."""
        entries = self._enter(items)
        *full, self.waiting = list(self.form.packs(self.waiting)) or [[]]
        self._launch(full)
        return entries

    def flush(self, hold: Hold | None = None, serial: int | None = None) -> None:
        waiting, self.waiting = self.waiting, []
        self._launch(self.form.packs(waiting) if waiting else (), hold, serial)

    async def ask(
        self, items: Sequence[Parts], hold: Hold | None = None, serial: int | None = None
    ) -> list[Outcome]:
        """The outcome of each item. A `serial` keeps a place in line that was taken earlier."""
        entries = self._enter(items)
        if probe := self.form.probe(self.waiting):
            self._launch(self.form.packs(probe), hold, serial)
            self.waiting = [question for question in self.waiting if question.holder]
            for question in probe:
                await question.wait()
        self.flush(hold, serial)
        return [(e.outcome or await e.wait()) if type(e) is Question else e for e in entries]  # type: ignore[misc]

    def _enter(self, items: Sequence[Parts]) -> list[Outcome | Question]:
        keys = [key_of(unordered(item) if self._symmetric else item) for item in items]
        cached, questions = self._answers.recall(keys), self._answers.questions
        entries: list[Outcome | Question] = []
        for item, key in zip(items, keys, strict=True):
            if entry := cached.get(key):
                self.stats.cached += 1
                entries.append(entry)
            elif question := questions.get(key):
                self.stats.duplicates += 1
                if question.holder not in (None, self):
                    question.holder.flush()  # its lane may be waiting for this one
                entries.append(question)
            else:
                question = questions[key] = Question(item, key, self)
                self.waiting.append(question)
                entries.append(question)
        self.stats.asked += len(items)
        self._gateway.journal.asked(self.stats, self.form, items, keys, cached)
        self.first += zip(items[: _FIRST_ITEMS - len(self.first)], entries, strict=False)
        return entries

    def _launch(
        self, packs: Iterable[list[Question]], hold: Hold | None = None, serial: int | None = None
    ) -> None:
        for pack in packs:
            for question in pack:
                question.holder = None
            place = next(self._gateway.serials) if serial is None else serial
            self._start(Job(pack, (-self._depth, place), self._limits, hold))

    @property
    def _limits(self) -> tuple[float, ...]:
        endpoint = self.form.endpoint
        return self.form.rows, self.form.stretch, endpoint.context, endpoint.most_output

    def _start(self, job: Job) -> None:
        self._gateway.spawn(self._work(job))

    async def _work(self, job: Job) -> None:
        try:
            if job.pause:
                async with self._gateway.until_halted():
                    await asyncio.sleep(job.pause)
            async with self._gateway.turn(self.form.endpoint, job.order):
                await self._try(replace(job, pause=0))
        except Stop as stop:
            self._abandon(job.pack, stop.reason)
        except BaseException:
            self._abandon(job.pack, "interrupt")  # or whoever waits for these would wait for ever
            raise

    async def _try(self, job: Job) -> None:
        if self.stopped and not job.hold:
            raise Stop(self.stopped.reason)
        if job.limits != self._limits:
            return self._repack(job, job.pack)
        alone, request = len(job.pack) == 1, self._request(job)
        stated = self.form.endpoint.stated_context
        if alone and request.messages and stated and request.tokens > stated:
            return self._fail(job, "overflow", f"it has about {request.tokens:,} tokens")
        try:
            reply = await self._gateway.send(
                self.form.endpoint, request, self.stats, job.hold, alone
            )
        except Again:
            self._start(job)
        except Fault as fault:
            self._recover(job, request, fault)
        except Stop as stop:
            if self._gateway.halted or stop.reason == "calls":
                raise
            self._make_way(job, stop)
        else:
            self._read(job, request, reply)
        return None

    def _request(self, job: Job) -> Request:
        positions = [(None, None), *enumerate(job.pack)] if job.complaints else []
        complaints = {at: job.complaints[key] for at, key in positions if key in job.complaints}
        request, endpoint = self.form.request(job.pack, complaints), self.form.endpoint
        raised = min(job.output + endpoint.thinking, endpoint.ceiling(request.tokens))
        return replace(request, limit=max(request.limit, raised)) if job.output else request

    def _make_way(self, job: Job, stop: Stop) -> None:
        """Near a cap, a smaller pack may still fit, and so may the rows after a long one."""
        if len(job.pack) > 1:
            return self._split(job)
        if (kind := self.form.task.kind) != "reduce":  # which divides its own steps
            self._too_dear += 1
            is_long = kind in ("map", "filter") and self.form.size(job.pack[0].parts[0]) > _LONG_ROW
            if not is_long or self._too_dear > _MOST_TOO_DEAR:
                raise stop
            self._gateway.note(
                f"{self.form.task.name} left out a long row, since the most that it could cost "
                "is more than the budget has left."
            )
        return self._give_up(job.pack, Stopped(stop.reason))

    def _read(self, job: Job, request: Request, reply: Reply) -> None:
        if reply.filtered:
            return self._isolate(job, "refused", "the provider's content filter refused it")
        try:
            reading = self.form.read(job.pack, reply)
        except Slipped as slip:
            return self._after_slip(job, str(slip))
        found = [(job.pack[at], row) for at, row in reading.items() if isinstance(row, dict)]
        if reply.cut_off and request.messages:
            return self._after_cut(job, request, reply, len(found) / len(job.pack))
        complaints: dict[Question | None, str] = {
            job.pack[at]: str(why) for at, why in reading.items() if isinstance(why, ValueError)
        }
        complaints.update(self._answers.accept(found).items())
        rest = [question for question in job.pack if question.outcome is None]
        self.stats.settled += len(job.pack) - len(rest)
        if followed := 2 * len(found) >= len(job.pack):
            self._widest_followed = max(self._widest_followed, self.form.width(job.pack))
            self._fit_limits(job, reply)
        if not rest:
            return None
        what = "was cut off" if reply.cut_off else "could not be read"
        error = f"the reply {what}: {reply.text!r:.120}"
        if rest[0] in complaints:
            error = f"the answer was rejected: {complaints[rest[0]]}"
        earlier = {key: why for key, why in job.complaints.items() if key}
        retry = replace(job, pack=rest, complaints=earlier | complaints)
        if not reading:
            retry = _told(retry, "it was not in the format that was asked for")
        if len(rest) < len(job.pack) and (followed or reply.cut_off):
            return self._repack(replace(retry, strikes=0), rest)
        if not followed and not reply.cut_off and job.strikes + 1 >= _TRIES_TOGETHER:
            self._narrow(job)
        return self._strike(retry, "unreadable", error)

    def _after_slip(self, job: Job, what: str) -> None:
        """Halve the pack at once, since a model tends to slip on the same row again."""
        if len(job.pack) == 1:
            return self._strike(_told(job, what), "unreadable", f"the reply was rejected: {what}")
        if not job.is_half and self.form.width(job.pack) > self._widest_followed:
            self._slips += 1
            if self._slips % _MOST_SLIPS == 0:
                self._narrow(job)
        return self._split(job, slipped=True)

    def _after_cut(self, job: Job, request: Request, reply: Reply, share: float) -> None:
        """Only a reply's end shows whether it slipped, so even its whole answers are not kept.

        The `share` of the pack that it reached tells how much room the next try needs.
        """
        endpoint = self.form.endpoint
        ceiling = endpoint.ceiling(request.tokens)
        most = ceiling if self.form.open_ended else min(ceiling, _MOST_FOR_LABELS)
        room = max(LEAST_OUTPUT, request.limit - endpoint.thinking)
        ran_out = (reply.output_tokens or request.limit) >= 0.9 * request.limit
        error = f"the reply was cut off: {reply.text!r:.120}"
        if not ran_out or (share == 1 and job.output):  # more room would not help
            if share and job.strikes + 1 >= _TRIES_TOGETHER:
                self._narrow(job)
            job = _told(job, "it went on after the last answer") if ran_out else job
            return self._strike(job, "unreadable", error)
        if len(job.pack) == 1 and (room >= most or request.limit >= ceiling):
            strikes = max(job.strikes, 1)  # so long a reply is dear, so it gets one more try
            job = _told(replace(job, strikes=strikes), "it was too long")
            return self._strike(job, "unreadable", error)
        job = replace(job, output=int(room * (2 / share if 0 < share < 1 else _GROWTH)))
        if request.limit >= ceiling:
            most = min(most, job.output - 1)  # only a smaller pack can help
        return self._start_within(job, most)

    def _start_within(self, job: Job, most: int) -> None:
        """Start the job in as many parts as keep each one's output within `most` tokens."""
        if len(job.pack) == 1 or job.output <= min(most, PACK_OUTPUT):
            return self._start(replace(job, output=min(job.output, most)))
        for half in self._halves(job):
            self._start_within(half, most)
        return None

    def _fit_limits(self, job: Job, reply: Reply) -> None:
        """Later packs get the room that this one needed. It falls again if replies are short."""
        form = self.form
        if job.output or form.stretch > 1:
            used = max(
                count_tokens(reply.text), (reply.output_tokens or 0) - form.endpoint.thinking
            )
            needed = 1.5 * used / form.ample_output(job.pack)
            if job.output and needed > form.stretch:
                form.stretch = min(needed, _GROWTH * form.stretch)
            elif needed < form.stretch / 4:
                form.stretch = max(1, form.stretch / 2)

    def _narrow(self, job: Job) -> None:
        width, form = self.form.width(job.pack), self.form
        if width > max(1, self._widest_followed) and width // 2 < form.rows and form.rows > 1:
            form.rows = max(width // 2, self._widest_followed, 1)
            self._gateway.note(
                f"{form.endpoint.name} could not follow the packed format for {form.task.name}, "
                f"so packs now hold at most {counted(form.rows, 'row')}."
            )

    def _recover(self, job: Job, request: Request, fault: Fault) -> None:
        throttle = self._gateway.throttle(self.form.endpoint)
        if fault.kind == "lost":
            # In an outage the tries go round, so that no one row runs out of them.
            order = (0, next(self._gateway.serials)) if throttle.is_down else job.order
            pause = backoff(job.strikes, 4)
            return self._strike(replace(job, order=order, pause=pause), "lost", str(fault))
        if fault.kind == "overflow" and len(job.pack) == 1 and self._may_fit(job, request):
            return self._repack(job, job.pack)
        if fault.kind == "rejected" and len(job.pack) == 1 and not throttle.has_answered:
            self._rejected += 1
            if self._rejected >= _HOPELESS:
                raise self._gateway.give_up(f"Every request is rejected. {fault}")
        return self._isolate(job, fault.kind, str(fault))

    def _may_fit(self, job: Job, request: Request) -> bool:
        """Whether the overflow may have come from the room left for the answer."""
        least = LEAST_OUTPUT if self.form.task.kind != "reduce" else self.form.likely_output([])
        return least <= self._request(job).limit < request.limit

    def _strike(self, job: Job, cause: str, error: str) -> None:
        job = replace(job, strikes=job.strikes + 1)
        if job.strikes < (_TRIES_ALONE[cause] if len(job.pack) == 1 else _TRIES_TOGETHER):
            self._start(job)
        else:
            self._isolate(job, cause, error)

    def _isolate(self, job: Job, cause: str, error: str) -> None:
        if len(job.pack) == 1:
            self._fail(job, cause, error)
        else:
            self._split(job)

    def _split(self, job: Job, slipped: bool = False) -> None:
        for half in self._halves(job, slipped):
            self._start(half)

    def _halves(self, job: Job, slipped: bool = False) -> Iterator[Job]:
        for at, half in enumerate(self.form.halves(job.pack, slipped)):
            yield replace(
                job,
                pack=half,
                order=(*job.order, at),
                strikes=min(job.strikes, 1) if len(half) > 1 else 0,
                output=job.output * len(half) // len(job.pack),
                is_half=True,
            )

    def _repack(self, job: Job, questions: list[Question]) -> None:
        for pack in self.form.packs(questions):
            self._start(replace(job, pack=pack, limits=self._limits))

    def _fail(self, job: Job, cause: str, error: str) -> None:
        if cause == "overflow":
            error = (
                f"the row is too long for {self.form.endpoint.name} ({error.rstrip('.')}). "
                "Split the text with P.chunks(), or use a model with a larger context."
            )
        self.stats.settled += 1
        job.pack[0].settle(Unanswered(error, cause))

    def _abandon(self, pack: list[Question], reason: str) -> None:
        self.stopped = self.stopped or Stopped(reason)
        self._give_up(pack, self.stopped)

    def _give_up(self, pack: list[Question], stopped: Stopped) -> None:
        for question in pack:
            if question.outcome is None:
                self._answers.questions.pop(question.key, None)
                question.settle(stopped)
