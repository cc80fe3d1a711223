"""Put labelled documents to `extract_llm`, which is scored on its answer for each whole one."""

import asyncio
from collections.abc import Sequence
from itertools import islice

from rlmc.ir.extraction import settling
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.models.forms.base import Parts
from rlmc.planner.parts import parts_of
from rlmc.runtime.extraction import PartMerger
from rlmc.runtime.lanes.lane import Lane
from rlmc.runtime.outcomes import Outcome
from rlmc.runtime.session import Session
from rlmc.runtime.stats import Stats

Exchange = tuple[Parts, Outcome]


async def extracted(
    task: Task, documents: Sequence[Row], lane: Lane, session: Session
) -> list[tuple[Outcome, list[Exchange]]]:
    """For each document's inputs: its answer, and each of its parts with that part's answer."""
    choice = settling(task)
    merger = PartMerger(task, session.lane(choice, Stats()) if choice.outputs else None)
    cut = await asyncio.to_thread(lambda: [parts_of(values, lane.form) for values in documents])
    answers = iter(await lane.ask([part.item for parts in cut for part in parts]))
    each = [list(islice(answers, len(parts))) for parts in cut]
    merged = await asyncio.gather(*map(merger.merged, cut, each))
    return [
        (whole, list(zip([part.item for part in parts], outcomes, strict=True)))
        for whole, parts, outcomes in zip(merged, cut, each, strict=True)
    ]
