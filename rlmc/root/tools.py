"""The user's functions that sandboxed code may call."""

import keyword
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from rlmc.errors import Refused

NAMES = ("P", "context", "rlm", "query", "Labels", "Field", "Literal", "Annotated", "Final")


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Any]
    reads_only: bool = False
    """It is free and changes nothing, so a copy that runs ahead may call it too."""


def named_tools(given: Any) -> dict[str, Tool]:
    if callable(given) or not isinstance(given, Iterable):
        raise Refused("tools is a list of functions, or a dict from names to functions.")
    pairs = (
        list(given.items())
        if isinstance(given, Mapping)
        else [(getattr(function, "__name__", ""), function) for function in given]
    )
    tools: dict[str, Tool] = {}
    for name, function in pairs:
        if not (callable(function) or isinstance(function, Tool)):
            raise Refused(f"A tool is a function, not {function!r:.100}.")
        is_name = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
        if not is_name or name.startswith("_") or name in (*NAMES, *tools):
            raise Refused(f"A tool cannot be called {name!r}. Name it, as in tools={{'find': f}}.")
        tools[name] = function if isinstance(function, Tool) else Tool(function)
    return tools
