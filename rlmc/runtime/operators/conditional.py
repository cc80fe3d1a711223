"""using(when=...): the rows that fail the test go past the model, in their places."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

from rlmc.ir import nodes
from rlmc.ir.expressions import is_opaque
from rlmc.ir.rows import Row
from rlmc.ir.terms import operand
from rlmc.planner.encoders import ROW_ERRORS
from rlmc.runtime.outcomes import Batch, Stream
from rlmc.runtime.run import Run, failure


@dataclass(frozen=True)
class _Unsent:
    """Wraps a row that fails the test. Only a dict is sent to a model."""

    row: Row


async def only_when(
    node: nodes.Map, run: Run, rows: Stream, answered: Callable[[Stream], Stream]
) -> Stream:
    when = node.task.when
    assert when
    holds, blank = operand(when, run.schema(node.child)).evaluate, dict.fromkeys(node.writes)

    def marked(batch: Batch) -> Batch:
        result: Batch = []
        for row in batch:
            try:
                result.append(row if type(row) is not dict or holds(row) else _Unsent(row))
            except ROW_ERRORS as error:
                result.append(failure(row, node.task.name, error))
        return result

    async def tested() -> Stream:
        async for batch in rows:  # the user's function may block
            yield await asyncio.to_thread(marked, batch) if is_opaque(when) else marked(batch)

    async with aclosing(answered(tested())) as batches:
        async for batch in batches:
            yield [each.row | blank if type(each) is _Unsent else each for each in batch]
