"""Run a saved .rlm program. It is a model's code, so it runs in the sandbox."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from rlmc.api.result import Result
from rlmc.api.waiting import wait
from rlmc.errors import Error, Refused
from rlmc.inputs import bind
from rlmc.root import saved
from rlmc.root.conversation import solve_child
from rlmc.root.resources import Resources
from rlmc.root.subcalls import Subcalls
from rlmc.root.transcript import Turn
from rlmc.root.workspace import CodeResult, Workspace
from rlmc.runtime.ledger import Stop
from rlmc.runtime.options import AskOptions, lists_options
from rlmc.sources.source import Source


@lists_options("rerun")
def rerun(path: str | os.PathLike[str], P: Any, **options: Unpack[AskOptions]) -> Result:
    """Run the .rlm file that `ask` saved on another input, with no root model.

    >>> import pathlib, tempfile, rlmc
    >>> saved = pathlib.Path(tempfile.mkdtemp(), "errors.rlm")
    >>> _ = saved.write_text("# rlmc program, format 1\\nFinal = P.grep('ERROR').count()")
    >>> rlmc.rerun(saved, "ERROR disk\\nINFO up").value
    1
    """
    code, inputs, resources = saved.load(path), bind(P), Resources("rerun", options)
    resources.session.journal.title = os.path.basename(path)
    return wait(resources.session, lambda: _run(resources, os.fspath(path), code, inputs))


async def _run(resources: Resources, name: str, code: str, inputs: Mapping[str, Source]) -> Result:
    turn, transcript = Turn(1, code=code), resources.transcript
    transcript.question, transcript.turns = name, [turn]
    subcalls = Subcalls(resources, transcript, solve_child)
    resources.keep_no_time()
    try:
        async with (
            Workspace.open(
                inputs, subcalls, resources.tools, resources.limits.turn_seconds
            ) as workspace,
            resources.counting_subcalls(),
            resources.session.gateway.until_halted(),
        ):
            step = await workspace.run(code)
    except Stop as stop:
        step, subcalls.stopped = CodeResult(), stop.reason
    turn.output, transcript.answer = step.output, step.final or subcalls.partial
    subcalls.accept(step)
    for value in step.final:
        await subcalls.cite(value, inputs)
    if subcalls.stopped:
        transcript.stopped = resources.reason(subcalls.stopped)
    elif step.error or not step.final:
        kind = Error if resources.session.ledger.spent.calls else Refused
        raise kind(f"{name}: {step.error or 'The program did not assign Final.'}")
    return resources.result(turns=0)
