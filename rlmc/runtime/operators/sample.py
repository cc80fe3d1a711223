"""sample: the rows with the lowest random keys, so a larger sample holds every smaller one."""

import heapq

from rlmc.ir import nodes
from rlmc.ir.rows import Row
from rlmc.runtime.outcomes import Batch, Stream
from rlmc.runtime.run import Run, consume, operate
from rlmc.runtime.streams import flow
from rlmc.statistics.seeds import generator


@operate.register
async def sample(node: nodes.Sample, run: Run, rows: Stream) -> Stream:
    seed = run.session.sampling.seed if node.seed is None else node.seed
    # A sample of a sample must not draw the same keys again.
    earlier = len(nodes.find_all(nodes.Sample, node.child))
    rng, seen = generator(seed, f"sample {earlier}"), 0
    kept: list[tuple[float, int, Row]] = []

    def take(batch: Batch) -> None:
        nonlocal seen
        for key, row in zip(rng.random(len(batch)).tolist(), batch, strict=True):
            seen += 1
            (heapq.heappush if len(kept) < node.n else heapq.heappushpop)(kept, (-key, seen, row))

    yield await consume(rows, take)
    async for batch in flow(row for _, _, row in sorted(kept, key=lambda entry: entry[1])):
        yield batch
