"""Rows and schemas."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

Row = dict[str, Any]
"""One value per column. No code changes a row that it was given."""

Schema = Mapping[str, Any]
"""The columns in order, each with a Python annotation. Any column may hold None."""

Kernel = Callable[[Row], Sequence[Row]]
"""Gives the rows that one row becomes."""
