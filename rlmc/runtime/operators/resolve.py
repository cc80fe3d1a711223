"""resolve_llm: judge pairs of distinct rows once each, and join the matches into entities."""

import asyncio
from collections.abc import Iterator
from itertools import combinations, islice
from typing import TYPE_CHECKING

from networkx.utils import UnionFind

from rlmc.ir import nodes
from rlmc.ir.columns import prefixed
from rlmc.ir.rows import Row
from rlmc.runtime.embeddings import embedding
from rlmc.runtime.ledger import Stop
from rlmc.runtime.operators.matching import PAIRS_AT_ONCE, noting_encoders
from rlmc.runtime.outcomes import Stopped, Stream, Unanswered
from rlmc.runtime.run import Run, consume, missing, operate
from rlmc.runtime.streams import flow

if TYPE_CHECKING:
    from rlmc.models.similarity import Embed


@operate.register
async def resolve_llm(node: nodes.Resolve, run: Run, rows: Stream) -> Stream:
    [encode], everything = noting_encoders(node, run), list[Row]()
    embed = await embedding(node, run.session)
    gaps = await consume(rows, everything.extend)
    sent = [encode(row) for row in everything]
    examples = {text: row for text, row in zip(sent, everything, strict=True) if text}
    pairs: Iterator[tuple[str, str]] = combinations(examples, 2)
    if node.candidates:
        try:
            pairs = iter(await asyncio.to_thread(_near_pairs, [*examples], node.candidates, embed))
        except Stop as stop:
            yield [*gaps, Stopped(stop.reason)]
            return

    lane, same = run.lane(node, node.task, symmetric=True), UnionFind(examples)
    unjudged: list[tuple[str, str]] = []
    while not lane.stopped and (window := list(islice(pairs, PAIRS_AT_ONCE))):
        for (a, b), outcome in zip(window, await lane.ask(window), strict=True):
            if not isinstance(outcome, dict):
                unjudged.append((a, b))
            elif outcome["match"]:
                same.union(a, b)
            if isinstance(outcome, Unanswered):
                pair = prefixed("left", examples[a]) | prefixed("right", examples[b])
                gaps.append(missing(pair, node.task, outcome))
    yield [*gaps, *filter(None, [lane.stopped])]

    # An unjudged pair could make one entity of two, so neither is known.
    unsure = {same[text] for a, b in unjudged if same[a] != same[b] for text in (a, b)}
    if next(pairs, None):
        unsure = {same[text] for text in examples}
    is_tolerated = node.task.on_error == "null" and not lane.stopped
    if unsure and not is_tolerated:
        run.note_withheld(node, "the same as others")
    numbers: dict[str, int] = {}

    def numbered() -> Iterator[Row]:
        for row, text in zip(everything, sent, strict=True):
            if text and same[text] not in unsure:
                yield row | {"entity": numbers.setdefault(same[text], len(numbers) + 1)}
            elif is_tolerated or not text:
                yield row | {"entity": None}

    async for batch in flow(numbered()):
        yield batch


def _near_pairs(texts: list[str], k: int, embed: "Embed | None") -> list[tuple[str, str]]:
    from rlmc.models.similarity import Neighbours

    pairs = set()
    for at, near in enumerate(Neighbours(texts, embed).nearest(texts, k + 1)):
        pairs |= {(min(at, n), max(at, n)) for n in [n for n in near if n != at][:k]}
    return [(texts[a], texts[b]) for a, b in sorted(pairs)]
