"""Wait for work on the event loop, from a plain thread or from another loop."""

import asyncio
import concurrent.futures
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from rlmc.api.result import Interrupted, Result
from rlmc.errors import Refused
from rlmc.recording.recorder import keep
from rlmc.runtime import loop
from rlmc.runtime.session import Session

Work = Callable[[], Coroutine[Any, Any, Result]]


def begin(session: Session, work: Work) -> Future[Result]:
    # The user's functions may call DSPy. It is slow to import, so a plain run goes without.
    if "dspy" in sys.modules or not session.ledger.is_default:
        from rlmc.runtime import metering

        metering.install()

    async def entered() -> Result:
        try:
            async with session:
                with session.reading():
                    result = await work()
        except Exception as error:
            await keep(session, error)
            raise
        await keep(session, result)
        return replace(result, usage=result.usage + session.nested.spent)

    return loop.start(entered())


def interrupt(session: Session) -> None:
    loop.event_loop().call_soon_threadsafe(session.interrupt)


def refuse_on_loop() -> None:
    if loop.is_here():
        raise Refused("A run cannot start from a validator, a sort key or a join's function.")


def wait(session: Session, work: Work, tick: Callable[[], None] | None = None) -> Result:
    """On Ctrl-C, send nothing new, keep what arrives, and raise Interrupted.

    `tick` is called in this thread a few times a second, to show progress.
    """
    refuse_on_loop()
    future = begin(session, work)
    try:
        # Short waits, since Windows delivers no signal during one.
        while not concurrent.futures.wait([future], 0.2).done:
            if tick:
                tick()
        return future.result()
    except KeyboardInterrupt:
        interrupt(session)
        result = future.result()
        raise Interrupted(
            result if result.complete else replace(result, stopped="interrupt")
        ) from None


async def await_(session: Session, work: Work) -> Result:
    """Cancelling the caller stops the spending."""
    running = asyncio.wrap_future(begin(session, work))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        interrupt(session)
        await asyncio.wait([running])
        raise
