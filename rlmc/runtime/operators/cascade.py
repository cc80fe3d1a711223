"""A cascade: the cheap model scores every row, and the main one gets those that it is unsure of."""

from collections.abc import AsyncGenerator, Callable
from typing import Any

from rlmc.ir import nodes
from rlmc.models.forms.base import Parts
from rlmc.runtime.outcomes import Entries, Stream
from rlmc.runtime.run import Run
from rlmc.runtime.streams import Reader

ROWS_AT_ONCE = 10_000


async def cascade(
    node: nodes.Semantic,
    run: Run,
    stream: Stream,
    item_of: Callable[[Any], Parts | None],
    window: int = ROWS_AT_ONCE,
) -> AsyncGenerator[Entries, None]:
    from rlmc.runtime.cascades.deciding import Decider  # which imports numpy

    decider, reader = Decider(node, run, window), Reader(stream)
    while entries := await reader.take(1000):
        decider.rows.add([(entry, item_of(entry)) for entry in entries])
    await decider.calibrate()
    run.approximations.append(said := decider.approximation())
    for start, stored in decider.rows.windows():
        answered = await decider.answer(start, stored)
        said |= decider.approximation()  # now, since a limit may never ask for more
        yield answered
