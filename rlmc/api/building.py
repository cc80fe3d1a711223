"""Call a program's function to get its nodes."""

import traceback
from collections.abc import Callable, Mapping
from typing import Any

from rlmc.api.parameters import bind_parameters
from rlmc.errors import Error, Refused
from rlmc.ir.nodes import Outputs
from rlmc.lang.handle import Input
from rlmc.lang.locations import PACKAGE
from rlmc.lang.outputs import outputs_of


def build(program: Any, params: Mapping[str, Any] | None) -> Outputs:
    """`program` is a function, or a module made by `@rlmc.program`."""
    if not callable(program):
        raise Refused(f"A program is a function from P to a query, not {program!r:.100}.")
    if not isinstance(params or {}, Mapping):
        raise Refused(f"params is a dict from names to values, not {params!r:.100}.")
    function = getattr(program, "function", program)
    outputs = call(function, bind_parameters(function, params or {}))
    return program._tuned(outputs) if hasattr(program, "_tuned") else outputs


def call(function: Callable[..., Any], values: Mapping[str, Any]) -> Outputs:
    try:
        return outputs_of(function(Input(values), **values))
    except Error:
        raise
    except Exception as error:
        raise in_users_code(error) from error


def in_users_code(error: BaseException) -> Refused:
    """Say what went wrong and on which of the user's lines, without rlmc's own frames."""
    if isinstance(error, SyntaxError):
        return Refused(f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((PACKAGE, "<frozen"))
    ]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    where = f"{own[-1].filename}:{own[-1].lineno}: " if own else ""
    return Refused(f"{where}{type(error).__name__}: {error}")


def title_of(program: Any) -> str:
    """For a run's record: the name of the program's function."""
    return str(getattr(getattr(program, "function", program), "__name__", "program"))
