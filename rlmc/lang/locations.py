"""Tie each operator to the line that wrote it, so that a refusal can point there."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from rlmc.errors import Refused
from rlmc.ir.nodes import Location

PACKAGE = str(Path(__file__).parent.parent / "_")[:-1]

written_at: ContextVar[Location | None] = ContextVar("written_at", default=None)
"""Set this when the code that builds a query is not on Python's own stack."""


def caller() -> Location | None:
    if location := written_at.get():
        return location
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    return frame and Location(frame.f_code.co_filename, frame.f_lineno)


@contextmanager
def blame(location: Location | None) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise Refused(f"{location}: {refusal}" if location else str(refusal)) from None
