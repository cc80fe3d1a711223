"""A Monty interpreter in a process of its own, which can call out only to the function `host`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any

import pydantic_monty as monty

from rlmc.errors import Error
from rlmc.root.output import PrintedText
from rlmc.root.processes import Watchdog
from rlmc.sources.records import plain

MOST_MEMORY = 1 << 30
_MOST_HOST_CALLS = 2_000_000  # in one sandbox's life
_PORTABLE = {str, int, float, bool, type(None), bytes, date, datetime, timedelta, Decimal}
_INSIDE = Path(__file__).with_name("inside")

HostFunction = Callable[..., Awaitable[Any]]
"""Answers `host(verb, ...)`. An Error that it raises is a RuntimeError in the sandbox."""


class RaiseInSandbox(Exception):
    """The host raises this, and the code gets `exception`."""

    def __init__(self, exception: BaseException) -> None:
        self.exception = exception


class AbortCode(Exception):
    """The host raises this to end the code at once, in a way that the code cannot catch."""


@dataclass(frozen=True)
class Execution:
    value: Any = None
    error: str | None = None
    lines: tuple[int, ...] = ()
    """Where the error arose in this code, outermost call first."""
    undone: bool = False
    """The variables are back to what they were before the code ran."""


_DIED = Execution(error="Crash: the sandbox's process died.", undone=True)


class Sandbox:
    """Variables last from one `run` to the next, even if the process dies between them."""

    def __init__(self, pool: monty.AsyncMonty, watchdog: Watchdog, seconds: float) -> None:
        self._pool, self._watchdog, self.seconds = pool, watchdog, seconds
        self._lease = AsyncExitStack()
        self._session: monty.AsyncMontySession
        self._paused: monty.AsyncFunctionSnapshot
        self._checkpoint = b""
        self._bound_since: list[tuple[str, dict[str, Any]]] = []
        self._must_restore = self._lost_variables = False
        self.checkpoint_is_old = False
        """The heap has outgrown a checkpoint, so undoing goes back further than one run."""

    @classmethod
    @asynccontextmanager
    async def open(cls, seconds: float) -> AsyncIterator["Sandbox"]:
        with closing(Watchdog()) as watchdog:
            # With two workers of its own, a child never waits for one that its parent holds.
            async with monty.AsyncMonty(max_processes=2) as pool:
                sandbox = cls(pool, watchdog, seconds)
                async with sandbox._lease:
                    await sandbox._start()
                    yield sandbox

    async def bind(self, code: str, **values: Any) -> None:
        """Run rlmc's own code, with `values` as variables."""
        await self._recover()
        try:
            await self._session.feed_run(code, inputs=values)
        except monty.MontyError as error:
            raise Error(f"The sandbox could not take a value: {error}") from None
        self._bound_since.append((code, values))

    async def run(self, code: str, host: HostFunction, output: PrintedText) -> Execution:
        """If this is cancelled, the code is undone."""
        await self._recover()
        if self._lost_variables:
            self._lost_variables = False
            return _DIED
        self._must_restore = True
        execution = await self._attempt(code, host, output)
        if not execution.undone:
            await self._save()
            self._must_restore = False
        return execution

    async def _attempt(self, code: str, host: HostFunction, output: PrintedText) -> Execution:
        try:
            start = await self._session.feed_start(code, print_callback=output.write)
            return Execution(await self._drive(start, host))
        except AbortCode as aborted:
            return Execution(error=str(aborted), undone=True)
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            frames = error.traceback()
            lines = tuple(frame.line for frame in frames if frame.filename == frames[0].filename)
            # These two strike in the middle of an operation, and may leave the heap in any state.
            broken = isinstance(error.exception(), TimeoutError | MemoryError)
            return Execution(error=error.display("type-msg"), lines=lines, undone=broken)
        except monty.MontyCrashedError as error:
            cause = "TimeoutError: time limit exceeded" if error.timed_out else f"Crash: {error}"
            return Execution(error=cause, undone=True)
        except RuntimeError:
            if self._session.worker_pid:
                raise
            return _DIED

    async def run_ahead(self, host: HostFunction) -> None:
        """From inside a call to the host, run a throw-away copy, which repeats that call first."""
        paused = self._paused
        with suppress(AbortCode, monty.MontyError, RuntimeError):
            state = await self._session.dump()
            async with self._checkout() as copy:
                start = await copy.load_snapshot(state, print_callback=lambda stream, text: None)
                await self._drive(start, host)
        self._paused = paused

    async def _start(self) -> None:
        self._session = await self._lease.enter_async_context(self._checkout())
        modules = ", ".join(path.stem for path in _INSIDE.glob("*.py"))
        # The folder can be read during this one import, and never again.
        with monty.MountDir(host_path=_INSIDE, virtual_path="/lib", mode="read-only") as folder:
            await self._session.feed_run(f"import {modules}", mount=folder, cwd="/lib")
        await self.bind("_rlmc.host = _host", _host=_rlmc_host)
        await self._save()

    @asynccontextmanager
    async def _checkout(self) -> AsyncIterator[monty.AsyncMontySession]:
        limits = monty.ResourceLimits(
            max_feed_duration_secs=self.seconds,
            max_memory=MOST_MEMORY,
            max_suspensions=_MOST_HOST_CALLS,
        )
        async with self._pool.checkout(limits=limits, os_policy={"sleep": "zero"}) as session:
            with self._watchdog.watching(session.worker_pid):
                yield session

    async def _save(self) -> None:
        try:
            self._checkpoint = await self._session.dump()
            self._bound_since, self.checkpoint_is_old = [], False
        except (monty.MontyError, RuntimeError):  # it is larger than one message
            self.checkpoint_is_old = True

    async def _recover(self) -> None:
        """Go back to the checkpoint if the last run was undone, or the process has died since."""
        if not self._must_restore:
            with suppress(monty.MontyError, RuntimeError):
                await self._session.feed_run("pass")
                return
            self._must_restore, self._lost_variables = True, self.checkpoint_is_old
        try:
            await self._lease.aclose()
            self._session = await self._lease.enter_async_context(self._checkout())
            await self._session.load_session(self._checkpoint)
            for code, values in self._bound_since:
                await self._session.feed_run(code, inputs=values)
        except (monty.MontyError, RuntimeError) as error:
            raise Error(f"The sandbox's process died, and could not restart: {error}") from None
        self._must_restore = False

    async def _drive(self, state: monty.AsyncSnapshot, host: HostFunction) -> Any:
        while not isinstance(state, monty.MontyComplete):
            if isinstance(state, monty.AsyncNameLookupSnapshot):
                state = await state.resume()
            elif isinstance(state, monty.AsyncFutureSnapshot):
                raise AbortCode(
                    "RuntimeError: there is nothing to await. Call rlm() in a plain loop."
                )
            elif state.is_os_function:
                state = await state.resume_not_handled()
            else:
                self._paused = state
                state = await state.resume(await _call(host, state))
        return state.output


def portable(value: Any) -> Any:
    """A value that Monty can take. Models become dicts, and other objects become text."""

    def convert(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: convert(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(convert, value))
        if isinstance(value, datetime) and value.tzinfo:
            return value.replace(tzinfo=timezone(value.utcoffset() or timedelta()))
        return value if type(value) in _PORTABLE else str(value)

    return convert(plain(value))


def _rlmc_host() -> None:
    """The sandbox knows this function by its name alone. `_drive` answers its calls."""


async def _call(answer: HostFunction, call: monty.AsyncFunctionSnapshot) -> monty.ExternalResult:
    if call.function_name != _rlmc_host.__name__:
        return {"exception": NameError(f"name {call.function_name!r} is not defined")}
    try:
        return {"return_value": await answer(*call.args)}
    except RaiseInSandbox as raised:
        return {"exception": raised.exception}
    except Error as error:
        return {"exception": RuntimeError(str(error))}
