"""resolve_llm: judge pairs of distinct rows once each, and join the matches into entities."""

import asyncio
from collections.abc import Iterator
from itertools import combinations, islice

from networkx.utils import UnionFind

from rlmc.ir import nodes
from rlmc.ir.columns import prefixed
from rlmc.ir.rows import Row
from rlmc.planner.kernels import side_encoders
from rlmc.runtime.operators.joins import PAIRS_AT_ONCE
from rlmc.runtime.outcomes import Stream, Unanswered
from rlmc.runtime.run import Run, consume, missing, operate
from rlmc.runtime.streams import flow


@operate.register
async def resolve_llm(node: nodes.Resolve, run: Run, rows: Stream) -> Stream:
    [encode], everything = side_encoders(node.task, run.schema(node.child)), list[Row]()
    gaps = await consume(rows, everything.extend)
    sent = [encode(row) for row in everything]
    examples = {text: row for text, row in zip(sent, everything, strict=True) if text}
    pairs: Iterator[tuple[str, str]] = combinations(examples, 2)
    if node.candidates:
        pairs = iter(await asyncio.to_thread(_near_pairs, list(examples), node.candidates))

    lane, same = run.lane(node, node.task, symmetric=True), UnionFind(examples)
    while not lane.stopped and (window := list(islice(pairs, PAIRS_AT_ONCE))):
        for (a, b), outcome in zip(window, await lane.ask(window), strict=True):
            if isinstance(outcome, dict) and outcome["match"]:
                same.union(a, b)
            elif isinstance(outcome, Unanswered):
                pair = prefixed("left", examples[a]) | prefixed("right", examples[b])
                gaps.append(missing(pair, node.task, outcome))
    yield [*gaps, *filter(None, [lane.stopped])]

    numbers: dict[str, int] = {}
    entities = (text and numbers.setdefault(same[text], len(numbers) + 1) for text in sent)
    async for batch in flow(r | {"entity": n} for r, n in zip(everything, entities, strict=True)):
        yield batch


def _near_pairs(texts: list[str], k: int) -> list[tuple[str, str]]:
    from rlmc.models.similarity import Neighbours

    pairs = set()
    for at, near in enumerate(Neighbours(texts).nearest(texts, k + 1)):
        pairs |= {(min(at, n), max(at, n)) for n in [n for n in near if n != at][:k]}
    return [(texts[a], texts[b]) for a, b in sorted(pairs)]
