"""An aggregate from as few rows, drawn at random, as make its intervals tight.

The order comes from the seed alone. The cache only makes some of those rows free, and a look is
taken only when every row before it has been asked, so neither cache nor budget picks the rows.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.rows import Row
from rlmc.planner import forecasts, ranges
from rlmc.runtime.accounts import CAPS
from rlmc.runtime.operators.tallies import Estimates, Tallies
from rlmc.runtime.outcomes import Batch, Failure, Stopped, Stream
from rlmc.runtime.run import Run, consume, operate
from rlmc.runtime.spool import SpilledList
from rlmc.runtime.streams import flow
from rlmc.statistics.intervals import InterimLook
from rlmc.statistics.looks import looks
from rlmc.statistics.seeds import generator


@operate.register
async def estimate(node: nodes.Estimate, run: Run, population: Stream) -> Stream:
    spilled, schema = SpilledList(run.spool()), run.schema(node.population)
    read = ranges.widened({}, (), schema)

    def take(batch: Batch) -> None:
        nonlocal read
        spilled.add(batch)
        read = ranges.widened(read, batch, schema)

    yield (gaps := await consume(population, take))
    if any(isinstance(gap, Stopped) for gap in gaps):
        return  # the start of an input says nothing about the rest
    measures = ranges.measures(node, run.plan.catalog, read)
    tallies, size = Tallies(node, run.schema(node.child), measures), spilled.size
    aim = min(forecasts.rows_wanted(node, measures, size), node.affordable or size)
    # All estimates draw in one order, so those over the same rows share their answers.
    order = generator(run.session.sampling.seed, "estimate").permutation(size)
    estimates = None if size else tallies.estimates(InterimLook(0, 0, 0))
    done = failed = 0
    for end, share in looks(size, aim):
        gaps = await consume(_through(node, run, spilled.at(order[done:end])), tallies.add)
        yield [gap for gap in gaps if isinstance(gap, Failure)]
        if stop := next((gap for gap in gaps if isinstance(gap, Stopped)), None):
            if node.within or not estimates or stop.reason not in CAPS:
                yield [stop]
            break
        # A tolerated failure goes on as None, just as it does in an exact run.
        done, failed = end, failed + sum(not gap.tolerated for gap in gaps)
        look = InterimLook(done, size, share * (1 - node.confidence), failed)
        estimates = tallies.estimates(look)
        if node.within and await asyncio.to_thread(_is_enough, estimates, node.within):
            break
    if estimates:
        run.approximations.append(await asyncio.to_thread(estimates.approximation))
        async for batch in flow(estimates.rows()):
            yield batch


def _is_enough(estimates: Estimates, within: float) -> bool:
    """Failures leave the result incomplete however much is read, so they do not prolong it."""
    look = estimates.look
    if look.failed == look.read:
        return False
    if look.failed:
        estimates = replace(estimates, look=replace(look, read=look.read - look.failed, failed=0))
    return estimates.is_within(within)


def _through(node: nodes.Estimate, run: Run, rows: Iterable[Row]) -> Stream:
    stream = flow(rows)
    for step in node.steps:
        stream = run.stream(step, stream)
    return stream
