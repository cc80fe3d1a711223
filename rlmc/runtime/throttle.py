"""How fast one model is asked: at the rate that the user allows and that the server takes."""

import asyncio
import functools
import heapq
import itertools
import random
import time
from collections import deque

from rlmc.models.exchange import Fault

Order = tuple[float, ...]
"""Of the requests that wait, the lowest goes first."""

FIRST_PAUSE = 0.1
_OUTAGE = 8  # lost requests in a row, after which the server is suspected and not the rows
_PATIENCE = {"throttled": 600.0, "lost": 60.0, "unreachable": 30.0}  # seconds without a success
_FIRST_CONTACT = 1.0  # for a server that has never answered
_LONGEST_PAUSE = {"throttled": 15.0, "lost": 4.0, "unreachable": 4.0}
_jitter = random.Random()


def backoff(tries: int, longest: float) -> float:
    return min(longest, FIRST_PAUSE * 2.0 ** min(tries, 20)) * _jitter.uniform(0.5, 1)


class Throttle:
    """A window of requests in flight. It halves when the server pushes back, and creeps up."""

    def __init__(self, concurrency: int) -> None:
        self.most = concurrency
        self.has_answered = False
        self._window, self._active = float(concurrency), 0
        self._waiting: list[tuple[Order, int, asyncio.Future[None]]] = []
        self._tickets = itertools.count()
        self._resume_at = self._cut_at = 0.0
        self._cuts = self._streak = 0
        self._failing_since: float | None = None
        self._answered_at: deque[float] = deque(maxlen=concurrency)
        self._queued_at = 0.0
        self.after_queue = 0
        """The window that was chosen when requests first timed out in the server's queue."""

    @property
    def is_down(self) -> bool:
        return self._streak >= _OUTAGE

    async def enter(self, order: Order) -> None:
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (order, next(self._tickets), turn))
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        self._active -= 1
        # Later, so that a retry of the request that is leaving can take its place in line.
        loop = asyncio.get_running_loop()
        loop.call_soon(loop.call_soon, self._admit)

    def succeeded(self, was_prompt: bool) -> None:
        """A slow reply may have waited in the server's queue, so only a prompt one adds to it."""
        self.has_answered = True
        self._answered_at.append(time.monotonic())
        if was_prompt or not self.after_queue:
            self._window = min(self.most, self._window + 2 / self._window)
        self._cuts = self._streak = 0
        self._failing_since = None

    def was_queued(self, sent_at: float) -> bool:
        """Whether a request timed out behind others at a server that was answering all along, but
        too few. If so, the window shrinks to what it answers in half that time."""
        if sent_at < self._queued_at:
            return True
        now, answers = time.monotonic(), [at for at in self._answered_at if at > sent_at]
        if not 0 < len(answers) < self._active or answers[-1] < (sent_at + now) / 2:
            return False
        self._queued_at, self._window = now, max(1, len(answers) // 2)
        self.after_queue = self.after_queue or int(self._window)
        return True

    def failed(self, fault: Fault, sent_at: float) -> bool:
        """Slow down as the fault calls for. Returns whether the server is worth waiting for."""
        now = time.monotonic()
        self._failing_since = self._failing_since or now
        self._streak += fault.kind == "lost"
        wait = fault.retry_after or 0.0
        if fault.kind == "lost" and not self.is_down and not wait:
            return True
        if sent_at >= self._cut_at:  # shrink once for a wave, not once for each of its requests
            self._cut_at, self._cuts = now, self._cuts + 1
            self._window = max(1, min(self._window, self._active) / 2)
        pause = wait * _jitter.uniform(1, 1.1) or backoff(
            self._cuts + 1, _LONGEST_PAUSE[fault.kind]
        )
        self._resume_at = max(self._resume_at, now + pause)
        patience = _PATIENCE["throttled" if wait else fault.kind]
        if fault.kind == "unreachable" and not self.has_answered:
            patience = _FIRST_CONTACT
        return now + wait - self._failing_since <= patience

    def _admit(self) -> None:
        if self._waiting and (pause := self._resume_at - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(pause, self._admit)
            return
        while self._waiting and self._active < int(self._window):
            turn = heapq.heappop(self._waiting)[2]
            if not turn.done():
                self._active += 1
                turn.set_result(None)


class Pacer:
    """Keeps to the user's requests and tokens a minute."""

    def __init__(self, rpm: float | None, tpm: float | None) -> None:
        self._rpm, self._tpm = rpm, tpm
        self._line = asyncio.Lock()
        self._next_at = 0.0
        self._recent: deque[tuple[float, int]] = deque()

    async def wait(self, tokens: int) -> None:
        async with self._line:
            await asyncio.sleep(self._next_at - time.monotonic())
            while self._recent and (
                self._recent[0][0] < time.monotonic()
                or tokens + sum(used for _, used in self._recent) > (self._tpm or 0)
            ):
                await asyncio.sleep(self._recent[0][0] - time.monotonic())
                self._recent.popleft()
            self._next_at = time.monotonic() + (60 / self._rpm if self._rpm else 0)
            if self._tpm:
                self._recent.append((time.monotonic() + 60, tokens))


@functools.cache
def pacer(name: str, api_base: str | None, rpm: float | None, tpm: float | None) -> Pacer:
    """One for each model in the process, since a provider's limits span runs."""
    return Pacer(rpm, tpm)
