"""extract_llm: cut each row into parts, map over the parts, and merge their answers."""

import asyncio
from collections.abc import Awaitable
from contextlib import aclosing

from rlmc.ir import nodes
from rlmc.ir.columns import reader
from rlmc.ir.extraction import settling
from rlmc.ir.rows import Row
from rlmc.models.forms import Form
from rlmc.planner.parts import Part, parts_of
from rlmc.runtime.extraction import PartMerger
from rlmc.runtime.operators.mapping import Submitter
from rlmc.runtime.outcomes import Batch, Outcome, Question, Stream
from rlmc.runtime.run import Run, missing, operate
from rlmc.runtime.streams import flow


@operate.register
async def extract_llm(node: nodes.Extract, run: Run, rows: Stream) -> Stream:
    task, choice = node.task, settling(node.task)
    lane, demand = run.lane(node, task), run.demand(node)
    merger = PartMerger(task, run.lane(node, choice) if choice.outputs else None)
    submitter = Submitter(run, lane, lambda piece: piece["sent"] if type(piece) is dict else None)
    pieces = _pieces(node, run, lane.form, rows)

    async def finished(row: Row, parts: list[Part], outcomes: list[Outcome]) -> Batch:
        if isinstance(outcome := await merger.merged(parts, outcomes), dict):
            return [row | outcome]
        gap = missing(row, task, outcome)
        return [gap, row | dict.fromkeys(node.writes)] if gap.tolerated else [gap]

    outcomes: list[Outcome] = []
    submitted = submitter.in_waves(pieces, demand) if demand else submitter.ahead(pieces)
    try:
        async with aclosing(submitted):
            async for entries in submitted:
                done: list[Awaitable[Batch] | Batch] = []
                for piece, entry in entries:
                    if type(piece) is not dict:
                        done.append([piece])
                        continue
                    if type(entry) is Question:
                        if entry.outcome is None and done:
                            yield await _gathered(done)
                            done = []
                        entry = entry.outcome or await entry.wait()
                    outcomes += [entry] if entry else []
                    if len(outcomes) == len(piece["parts"]):
                        done.append(run.start(finished(piece["row"], piece["parts"], outcomes)))
                        outcomes = []
                yield await _gathered(done)
    finally:
        if merger.note:
            run.note(merger.note)


async def _gathered(done: list[Awaitable[Batch] | Batch]) -> Batch:
    return [row for each in done for row in (each if isinstance(each, list) else await each)]


async def _pieces(node: nodes.Extract, run: Run, form: Form, rows: Stream) -> Stream:
    """One for each part of each row. A row with no text has one too, which is not sent."""
    readers = {name: reader(name, run.schema(node.child)) for name in node.task.inputs}

    def cut(batch: Batch) -> Batch:
        pieces = []
        for row in batch:
            if type(row) is not dict:
                pieces.append(row)
                continue
            parts = parts_of({name: read(row) for name, read in readers.items()}, form)
            texts: list[str | None] = [part.item[0] for part in parts] or [None]
            pieces += [{"sent": text, "row": row, "parts": parts} for text in texts]
        return pieces

    async for batch in rows:
        pieces = await asyncio.to_thread(cut, batch)
        if any(type(piece) is dict and not piece["parts"] for piece in pieces):
            run.note(f"Some rows have no text. {node.task.name} gives None for them, unasked.")
        async for some in flow(pieces):
            yield some
