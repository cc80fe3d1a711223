"""All that a root model is told. Optimizers may change the instruction, but never the guide."""

from collections.abc import Iterable
from typing import Any

from rlmc.root.guide import sandbox_guide
from rlmc.root.output import clip
from rlmc.root.resources import Resources
from rlmc.root.workspace import CodeResult

_TURNS = (
    "Think briefly, write one ```python block, and stop. Assigning `Final = value` ends the work, "
    "so do it only once you have seen all that you need."
)
NO_CODE = "Your reply had no ```python block, so nothing ran. To answer, assign Final in one."
CUT_OFF = "Your reply was cut off at its length limit, so nothing ran. Write a shorter one."
DROPPED = "What followed your code was ignored. Stop after one block, and wait for its real output."
UNFINISHED = "The code was stopped before its end. The variables are as they were before it."
PARTIAL = "What the stopped query had found is in the variable `partial`."
_SILENT = "The code printed nothing, and did not assign Final."
_ALONE = (
    "Those rlm() calls went one at a time, which is slow. They are sent together in a for "
    "loop with no break, if no prompt depends on an earlier iteration."
)


def guide(resources: Resources, turns: str = _TURNS, depth: int = 0) -> str:
    tools = [tool.declaration(name) for name, tool in resources.tools.items()]
    if not resources.allows_subcalls(depth):
        return sandbox_guide(turns, None, False, tools)
    reader = resources.session.endpoint()
    size = min(2 * reader.context, resources.limits.max_subcall_chars or 2 * reader.context)
    return sandbox_guide(turns, size, reader.embedded, tools)


def system(instruction: str, guide: str, demos: Iterable[Any]) -> str:
    parts = [instruction, guide]
    shown = [_example(demo) for demo in demos if "situation" in demo and "reply" in demo]
    if shown:
        parts.append("\n".join(["# Good turns, from other questions", *shown]))
    return "\n\n".join(parts)


def opening(question: str, shape: str, schema: str | None) -> str:
    wanted = [f"Final must fit this JSON schema: {schema}"] if schema else []
    return "\n\n".join([shape, f"Question: {question}", *wanted])


def observation(result: CodeResult, silent: str = _SILENT) -> str:
    parts = [f"Output:\n{result.output.rstrip()}"] if result.output.strip() else []
    if result.error:
        parts.append(f"Error:\n{result.error}")
    elif not parts and not result.final:
        parts.append(silent)
    return paragraphs(*parts, result.advice, _ALONE * result.alone)


def last_turn(reason: str, partial: bool) -> str:
    kept = f" {PARTIAL}" if partial else ""
    return (
        f"The limit on {reason} has been reached.{kept} This is your last turn, and no model can "
        "be asked in it. Assign Final your best answer from what you have."
    )


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _example(demo: Any) -> str:
    situation, reply = clip(demo["situation"], 2000), demo["reply"]
    return f"<situation>\n{situation}\n</situation>\n<reply>\n{reply}\n</reply>"
