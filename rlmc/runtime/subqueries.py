"""Run each subquery once, and start the operators that wait for its value."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from itertools import product
from typing import Any

from rlmc.ir.nodes import Node
from rlmc.ir.tasks import Task, as_asked
from rlmc.models.forms import Form
from rlmc.runtime.outcomes import Batch, Failure, Stream


class Subqueries:
    def __init__(
        self,
        stream: Callable[[Node], Stream],
        start: Callable[..., Any],
        form: Callable[[Task], Form],
    ) -> None:
        self._stream, self._start, self._form = stream, start, form
        self._results: dict[Node, asyncio.Task[Batch]] = {}

    async def before(self, node: Node, operate: Callable[[Node], Stream]) -> Stream:
        """The node's rows. If a value is incomplete there are none, and its inputs are not read."""
        for query in node.subqueries:
            if query not in self._results:
                self._results[query] = self._start(self._result(query))
        values, lacking = {}, []
        for query in node.subqueries:
            result = await asyncio.shield(self._results[query])
            values[query] = next((row["value"] for row in result if type(row) is dict), None)
            yield (gaps := [row for row in result if type(row) is not dict])
            lacking += [gap for gap in gaps if not gap.tolerated]
        name = node.tasks[0].name if node.tasks else node.name
        if any(type(gap) is Failure for gap in lacking):
            # The subquery's failures were passed on above. This one says that the node never ran.
            yield [Failure({}, name, f"{node.at}: a query that {name} waits for is incomplete.")]
        if lacking:
            return
        bound = node.bound(values)
        if flaw := next(filter(None, map(self._flaw, bound.tasks)), None):
            yield [Failure({}, name, f"{node.at}: {flaw}")]
            return
        async with aclosing(operate(bound)) as rows:
            async for batch in rows:
                yield batch

    async def _result(self, query: Node) -> Batch:
        return [row async for batch in self._stream(query) for row in batch]

    def _flaw(self, task: Task) -> str | None:
        """What the checker would have refused, had it known the values."""
        for demo, output in product(task.demos, task.outputs):
            try:
                output.validate(demo[output.name])
            except ValueError:
                return f"The example {demo!r:.200} has a {output.name} that is not a label."
        form = self._form(as_asked([task]))
        if task.constants and form.endpoint.stated_context and form.room <= 0:
            return (
                f"{' and '.join(task.constants)} is too long to send to {form.endpoint.name} with "
                "every request. Shorten it, as with reduce_llm, or use a larger context."
            )
        return None
