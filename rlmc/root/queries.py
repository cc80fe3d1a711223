"""Check, price and run the queries that sandboxed code collects."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rlmc.api.prepared import PreparedQuery
from rlmc.api.result import Result
from rlmc.errors import Error, Refused
from rlmc.ir.nodes import Node, Parse, Themes, asks_model
from rlmc.ir.quotes import Quote, inside
from rlmc.ir.rows import Row
from rlmc.ir.values import encode
from rlmc.lang.outputs import outputs_of
from rlmc.lang.query import Query
from rlmc.phrases import counted
from rlmc.planner.catalog import Catalog
from rlmc.planner.dag import Dag
from rlmc.planner.origins import with_origins
from rlmc.planner.pricing import Cost
from rlmc.root.clock import QUERY_ALLOWANCE
from rlmc.root.resources import Resources
from rlmc.root.sandbox import portable
from rlmc.runtime.executor import Sink
from rlmc.runtime.ledger import Stop
from rlmc.sources.source import Source

MOST_COLLECTED = 100_000_000  # characters, roughly


async def check(query: Query, sources: Mapping[str, Source]) -> None:
    await asyncio.to_thread(with_origins, Dag(outputs_of(query)), Catalog(sources))


async def collect(
    resources: Resources, query: Query, sources: Mapping[str, Source]
) -> tuple[Any, str | None]:
    """What the query found, and the limit that stopped it, if one did."""
    prepared = await asyncio.to_thread(PreparedQuery, outputs_of(query), sources, resources.session)
    dag = prepared.plan.dag
    # An estimate cannot find the answers of cluster_llm in the cache, since it lacks the themes.
    steps: dict[Node, tuple[Node | Source, ...]] = {
        node: (node, *sources.values()) for node in prepared.plan.semantic
    }
    unpaid = [node for node, step in steps.items() if step not in resources.clustered]
    cost = sum((prepared.estimator.cost(node, dag) for node in unpaid), Cost())
    if cost.likely.calls and resources.cannot_afford(cost.likely):
        raise Refused(
            f"This query would ask about {counted(cost.asked, 'item')} for about "
            f"{cost.likely}, which is more than is left, so nothing was spent. Narrow it "
            "first with .grep, .search, .where, .distinct or .limit, or send shorter columns."
        )
    collector = _Collector(resources.keep_quotes if prepared.plan.semantic else None)
    resources.query = prepared if prepared.plan.semantic else resources.query
    try:
        if prepared.cost.likely.calls:
            await _try_parses(resources, prepared, sources)
        result = await _execute(resources, prepared, collector.keep)
    except Stop as stop:
        return query._node.result_of(collector.rows), stop.reason
    if not result.stopped and not result.complete:
        raise Error(_failed(result))
    if not result.stopped:
        resources.clustered |= {step for node, step in steps.items() if isinstance(node, Themes)}
    resources.failures += result.failures
    resources.approximations += result.approximations
    return query._node.result_of(collector.rows), result.stopped


async def _try_parses(
    resources: Resources, prepared: PreparedQuery, sources: Mapping[str, Source]
) -> None:
    """A header line or a wrong pattern is the commonest mistake, and costs nothing to find."""

    async def discard(_: str, rows: list[Row]) -> None:
        pass

    dag = prepared.plan.dag
    for node in dag.find_all(Parse):
        if node.on_error == "fail" and node not in dag.limits and not asks_model(node):
            trial = await asyncio.to_thread(PreparedQuery, {"": node}, sources, resources.session)
            result = await _execute(resources, trial, discard)
            if not result.stopped and not result.complete:
                raise Refused(f"{_failed(result)} Nothing was spent.")


async def _execute(resources: Resources, prepared: PreparedQuery, sink: Sink) -> Result:
    if prepared.plan.semantic:
        async with resources.in_time():
            return await prepared.execute(sink)
    seconds = QUERY_ALLOWANCE * resources.limits.turn_seconds
    try:
        return await asyncio.wait_for(prepared.execute(sink), seconds)
    except TimeoutError:
        raise Error(f"The query took over {seconds:g} seconds. Narrow it.") from None


class _Collector:
    def __init__(self, keep_quotes: Callable[[Iterable[Quote]], None] | None) -> None:
        self._keep_quotes = keep_quotes
        self.rows: list[Row] = []
        self._size = 0

    async def keep(self, _: str, rows: list[Row]) -> None:
        if self._keep_quotes:
            self._keep_quotes(inside(rows, Quote))
        rows = list(map(portable, rows))
        self._size += len(repr(rows))
        if self._size > MOST_COLLECTED:
            raise Error("That is too much to collect. Filter, aggregate or .limit(n) first.")
        self.rows += rows


def _failed(result: Result) -> str:
    failures = [failure for failure in result.failures if not failure.tolerated]
    shown = [f"{each.operator} on {encode(each.row):.300}: {each.error}" for each in failures[:3]]
    advice = (
        "Mend the query, or leave those rows out first, as .where('line > 3') does a header. Or "
        "put .using(on_error='null') after a parse or a model's operator to get None for them."
    )
    return "\n".join([f"{counted(len(failures), 'row')} failed, such as:", *shown, advice])
