"""Libraries that are installed only on request."""

from importlib import import_module
from typing import Any

from rlmc.errors import Refused


def need(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise Refused(
            f"{purpose} needs the extra {extra!r}. In rlmc's folder, run: pip install '.[{extra}]'"
        ) from None
