"""One operator's way through the gateway: deduplicate, look up, pack, and ask until settled."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rlmc.models.exchange import Fault, Reply, Request
from rlmc.models.forms import Form
from rlmc.models.forms.base import LEAST_OUTPUT, Parts, unordered
from rlmc.phrases import counted
from rlmc.runtime.answers import Answers
from rlmc.runtime.cache import key_of
from rlmc.runtime.gateway import Again, Gateway
from rlmc.runtime.ledger import Hold, Stop
from rlmc.runtime.outcomes import Outcome, Question, Stopped, Unanswered
from rlmc.runtime.stats import Stats
from rlmc.runtime.throttle import Order, backoff

_TRIES_ALONE = {"lost": 4, "unreadable": 3}
_TRIES_TOGETHER = 2  # before a pack is split, in case one of its rows is the cause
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
        self._widest_followed = self._rejected = self._too_dear = 0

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
        alone, request = len(job.pack) == 1, self.form.request(job.pack)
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
        found = {} if reply.filtered else self.form.read(job.pack, reply)
        complaint = self._answers.accept([(job.pack[at], answer) for at, answer in found.items()])
        rest = [question for question in job.pack if question.outcome is None]
        self.stats.settled += len(job.pack) - len(rest)
        followed = 2 * len(found) >= len(job.pack)
        if followed:
            self._widest_followed = max(self._widest_followed, self.form.width(job.pack))
        if not rest:
            return None
        if reply.filtered:
            return self._isolate(job, "refused", "the provider's content filter refused it")
        if reply.cut_off and self._stretch(request, reply):
            return self._repack(job, rest)
        if len(rest) < len(job.pack) and (followed or reply.cut_off):
            return self._repack(replace(job, strikes=0), rest)
        if not followed and not reply.cut_off and job.strikes + 1 >= _TRIES_TOGETHER:
            self._narrow(job)
        what = "was cut off" if reply.cut_off else "could not be read"
        error = f"the answer {complaint}" if complaint else f"the reply {what}: {reply.text!r:.120}"
        return self._strike(replace(job, pack=rest), "unreadable", error)

    def _stretch(self, request: Request, reply: Reply) -> bool:
        """Raise output limits, if the limit was the cause and there is room to."""
        ceiling = self.form.endpoint.ceiling(request.tokens)
        used = reply.output_tokens or request.limit
        if used < 0.9 * request.limit or request.limit >= ceiling or self.form.stretch >= 32:
            return False
        self.form.stretch *= 2
        return True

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
        return least <= self.form.request(job.pack).limit < request.limit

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

    def _split(self, job: Job) -> None:
        for at, half in enumerate(self.form.halves(job.pack)):
            strikes = min(job.strikes, 1) if len(half) > 1 else 0
            self._start(replace(job, pack=half, order=(*job.order, at), strikes=strikes))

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
