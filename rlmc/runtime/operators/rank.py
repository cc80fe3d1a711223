"""rank_llm: a quicksort whose comparisons are packed, and which skips what the top k rules out."""

import random
from collections import defaultdict
from collections.abc import Iterator

from rlmc.ir import nodes
from rlmc.ir.rows import Row
from rlmc.ir.tasks import as_asked
from rlmc.models.forms.base import comparison
from rlmc.planner.kernels import encoder
from rlmc.runtime.doubt import Doubt
from rlmc.runtime.outcomes import Missing, Outcome, Stopped, Stream, Unanswered
from rlmc.runtime.run import Run, consume, missing, operate

Segment = list[int]
"""Distinct texts, by position, that belong together in the order but are not yet sorted."""


@operate.register
async def rank_llm(node: nodes.Rank, run: Run, rows: Stream) -> Stream:
    skips = f"Some rows have None for {' and '.join(node.task.inputs)}, so they rank last."
    encode = run.noting_skips(encoder(node.task.inputs, run.schema(node)), skips)
    everything, doubt = list[Row](), Doubt(run, node.child)
    doubt.add(gaps := await consume(rows, everything.extend))
    equal: dict[str, list[Row]] = defaultdict(list)
    for row in everything:
        equal[encode(row) or ""].append(row)
    unranked = equal.pop("", [])
    texts, lane = list(equal), run.lane(node, as_asked(node.tasks))
    segments: list[Segment] = [list(range(len(texts)))] if texts else []
    below: list[Segment] = []  # the top k rules these out, unless one of its rows fails
    failed: dict[int, Unanswered] = {}
    pivots = random.Random(0)  # seeded, so that a second run finds its comparisons in the cache

    while not lane.stopped and any(len(segment) > 1 for segment in segments):
        chosen = [pivots.choice(segment) for segment in segments]
        pairs = [
            sorted((at, p)) for s, p in zip(segments, chosen, strict=True) for at in s if at != p
        ]
        outcomes = iter(await lane.ask([comparison(texts[a], texts[b]) for a, b in pairs]))
        divided = (_divide(s, p, outcomes, failed) for s, p in zip(segments, chosen, strict=True))
        whole = [part for parts in divided for part in parts if part] + below
        segments = list(_top(whole, [len(equal[text]) for text in texts], node.k))
        below = whole[len(segments) :]

    ranked: list[Row] = []
    for segment in segments:
        if len(segment) > 1:  # the run was stopped, and only the rows before these are in order
            gaps.append(lane.stopped or Stopped("interrupt"))
            unranked = []
            break
        ranked += equal[texts[segment[0]]]
    rivals = doubt.rows()  # rows that are missing, and could be above any of these
    for at, outcome in failed.items():
        gaps += [missing(row, node.task, outcome) for row in equal[texts[at]]]
        if node.task.on_error == "null":
            unranked += equal[texts[at]]
        else:
            rivals += len(equal[texts[at]])
    top = (ranked + unranked)[: node.k]
    if node.k and len(top) + rivals > node.k:
        run.note_withheld(node, f"among the best {node.k:,}")
        top = top[: int(max(0, node.k - rivals))]
    result: list[Row | Missing] = [*gaps, *top]
    yield result


def _divide(
    segment: Segment, pivot: int, outcomes: Iterator[Outcome], failed: dict[int, Unanswered]
) -> list[Segment]:
    verdicts = {at: next(outcomes) for at in segment if at != pivot}
    if any(isinstance(verdict, Stopped) for verdict in verdicts.values()):
        return [segment]
    lost = {at: verdict for at, verdict in verdicts.items() if isinstance(verdict, Unanswered)}
    if len(lost) == len(verdicts) > 1:  # what they have in common is the pivot
        failed[pivot] = lost.popitem()[1]
        return [list(verdicts)]
    failed.update(lost)
    # The earlier row is always `a`, so each pair has one key in the cache.
    above = {
        at: (v["better"] == "a") == (at < pivot)
        for at, v in verdicts.items()
        if isinstance(v, dict)
    }
    return [[at for at in above if above[at]], [pivot], [at for at in above if not above[at]]]


def _top(segments: list[Segment], sizes: list[int], k: int | None) -> Iterator[Segment]:
    count = 0
    for segment in segments:
        if k is not None and count >= k:
            return
        count += sum(sizes[at] for at in segment)
        yield segment
