"""Answer `rlm` calls one at a time, as the code makes them, but send them in waves.

When a call in a marked loop has no answer, a throw-away copy of the sandbox runs on through the
loop and notes the calls that it meets. The real code only ever gets the answer to the very call
that it made, so a wrong guess wastes a prompt and changes nothing.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rlmc.errors import Error
from rlmc.root.calls import ModelCall, read_calls
from rlmc.root.sandbox import AbortCode, HostFunction, RaiseInSandbox, Sandbox

FIRST_WAVE = 8
_GROWTH = 6  # a wave may guess this many calls for each guess that has proved right
_MOST_CALLS, _MOST_CHARACTERS = 5000, 50_000_000  # in one wave
_MOST_REPEATS = 1000

Send = Callable[[Sequence[ModelCall]], Awaitable[dict[ModelCall, Any]]]
"""Gives an answer or an Error for each call, and leaves out those that a limit stopped."""


class LimitReached(Exception):
    """A limit was reached before a call that the code needs."""


def skip_iteration() -> RaiseInSandbox:
    """Makes the copy skip the rest of an iteration. The words match `LATER` in the sandbox."""
    return RaiseInSandbox(KeyboardInterrupt("answered later"))


@dataclass
class _LoopGuesses:
    """How well guessing has gone in one loop."""

    unused: set[ModelCall] = field(default_factory=set)
    """Guessed calls that the real code has not made yet."""
    right: int = 0
    futile: int = 0
    """How many looks ahead in a row have found nothing to guess."""
    to_skip: int = 0
    """Calls to let pass before looking ahead again."""


class Lookahead:
    """Serves one turn. `answers` lasts longer, and `ahead` answers the copy's other host calls."""

    def __init__(
        self, sandbox: Sandbox, answers: dict[ModelCall, Any], send: Send, ahead: HostFunction
    ) -> None:
        self._sandbox, self._answers, self._send, self._ahead = sandbox, answers, send, ahead
        self._loops: defaultdict[Any, _LoopGuesses] = defaultdict(_LoopGuesses)
        self._errors: dict[ModelCall, Error] = {}  # a later turn may try these again
        self._last: list[ModelCall] = []
        self._repeats = 0
        self.alone = 0
        """How many calls went in a request of their own."""
        self.failed: dict[ModelCall, Error] = {}
        """The failures that the real code met."""

    async def answer(self, site: int | None, *arguments: Any) -> Any:
        calls, shape = read_calls(*arguments)
        self._notice_repeats(calls if site is None else [])
        loop = self._loops[site]
        if missing := self._missing(calls):
            guesses = [] if site is None else await self._guess(loop, missing)
            loop.unused.update(guesses)
            self.alone += len(missing) + len(guesses) == 1
            try:
                answers = await self._send(missing + guesses)
            except Error as error:
                answers = dict.fromkeys(missing + guesses, error)
            for call, answer in answers.items():
                (self._errors if isinstance(answer, Error) else self._answers)[call] = answer
            if self._missing(calls):
                raise LimitReached
        loop.right += len(loop.unused.intersection(calls))
        loop.unused.difference_update(calls)
        self.failed.update((call, self._errors[call]) for call in calls if call in self._errors)
        return shape(self._known(calls))

    def _missing(self, calls: Sequence[ModelCall]) -> list[ModelCall]:
        new = (call for call in calls if call not in self._answers and call not in self._errors)
        return list(dict.fromkeys(new))

    def _known(self, calls: Sequence[ModelCall]) -> list[Any]:
        for call in calls:
            if call in self._errors:
                raise Error(str(self._errors[call]))
        return [self._answers[call] for call in calls]

    def _notice_repeats(self, calls: list[ModelCall]) -> None:
        self._repeats = self._repeats + 1 if calls and calls == self._last else 0
        self._last = calls
        if self._repeats > _MOST_REPEATS:
            raise AbortCode(
                "RuntimeError: this loop asks one prompt over and over, and the same prompt always "
                "gets the same answer. Use rlm(prompt, samples=n) for independent answers."
            )

    async def _guess(self, loop: _LoopGuesses, needed: list[ModelCall]) -> list[ModelCall]:
        if loop.to_skip:
            loop.to_skip -= 1
            return []
        allowed = min(_MOST_CALLS, FIRST_WAVE - 1 + _GROWTH * loop.right)
        found, met = await self._calls_ahead(len(needed) + allowed)
        # Earlier guesses that the copy no longer meets were wrong, and count against this wave.
        allowed = max(0, allowed - len(loop.unused - met))
        guesses = [call for call in found if call not in needed][:allowed]
        loop.futile = 0 if guesses else loop.futile + 1
        loop.to_skip = 2**loop.futile // 4  # each copy costs as much as the heap is large
        return guesses

    async def _calls_ahead(self, most: int) -> tuple[dict[ModelCall, None], set[ModelCall]]:
        """The new calls that lie ahead, in order, and the answered ones on the way."""
        found: dict[ModelCall, None] = {}
        met: set[ModelCall] = set()
        size = repeats = 0

        async def host(verb: str, *arguments: Any) -> Any:
            nonlocal size, repeats
            if verb != "rlm":
                return await self._ahead(verb, *arguments)
            calls, shape = read_calls(*arguments[1:])
            met.update(calls)
            missing = self._missing(calls)
            new = [call for call in missing if call not in found]
            found.update(dict.fromkeys(new))
            size += sum(call.size for call in new)
            repeats = 0 if new else repeats + 1
            if len(found) >= most or size > _MOST_CHARACTERS or repeats > 4 * _MOST_CALLS:
                raise AbortCode
            if missing:
                raise skip_iteration()
            return shape(self._known(calls))

        await self._sandbox.run_ahead(host)
        return found, met
