"""How an object gets its notebook view without importing `report`, which is layers above it."""

from collections.abc import Callable
from typing import Any

renderer: Callable[[Any], str | None]
"""`rlmc/__init__.py` sets it."""


def as_html(self: Any) -> str | None:
    """Use it in a class as `_repr_html_ = as_html`, and register a view in `report/notebook.py`."""
    return renderer(self)  # noqa: F821
