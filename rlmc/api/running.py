"""Run a program, or explain it."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from rlmc.api.building import build
from rlmc.api.explanation import Explanation, explanation
from rlmc.api.job import Job
from rlmc.api.result import Result
from rlmc.api.waiting import await_, wait
from rlmc.notices import notes_to
from rlmc.planner.plan import make_plan
from rlmc.runtime.options import Options, lists_options
from rlmc.runtime.session import Session
from rlmc.sources.inputs import bind

Params = Mapping[str, Any] | None


@lists_options("run")
def run(program: Any, P: Any, *, params: Params = None, **options: Unpack[Options]) -> Result:
    """Run `program` on `P`: text, a path, `load(...)`, a list, a table, or a dict of those."""
    job = admitted(program, P, params, Session(**options))
    return wait(job.session, job.execute)


async def arun(
    program: Any, P: Any, *, params: Params = None, **options: Unpack[Options]
) -> Result:
    """`run`, without blocking the caller's event loop."""
    job = await asyncio.to_thread(admitted, program, P, params, Session(**options))
    return await await_(job.session, job.execute)


@lists_options("run")
def explain(
    program: Any, P: Any, *, params: Params = None, **options: Unpack[Options]
) -> Explanation:
    """The plan that `run` would follow, and its cost. Nothing is sent."""
    session = Session(**options)
    outputs = build(program, params)
    with notes_to([]) as notes:
        plan = make_plan(outputs, bind(P), session.form, session.disabled, session.sampling)
        found = explanation(plan, session)
    return replace(found, notes=[*notes, *found.notes])


def admitted(program: Any, P: Any, params: Params, session: Session) -> Job:
    job = Job(build(program, params), bind(P), session)
    session.journal.title = getattr(getattr(program, "function", program), "__name__", "program")
    job.admit()
    return job
