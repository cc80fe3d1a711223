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
from rlmc.root.repl import Repl
from rlmc.root.resources import Resources
from rlmc.root.transcript import Turn
from rlmc.root.workspace import Workspace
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
    transcript.question = name
    async with Workspace.open(inputs, resources.tools, resources.limits.turn_seconds) as workspace:
        repl = Repl(workspace, resources, transcript, solve_child)
        result = await repl.run_alone(turn)
    turn.output, transcript.answer = result.output, result.final or repl.subcalls.partial
    for value in result.final:
        await repl.cite(value)
    if not transcript.stopped and (result.error or not result.final):
        kind = Error if resources.session.ledger.spent.calls else Refused
        raise kind(f"{name}: {result.error or 'The program did not assign Final.'}")
    return resources.result(turns=0)
