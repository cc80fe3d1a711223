"""Libraries that are installed only on request."""

from importlib import import_module
from typing import Any

from rlmc.errors import Refused


def need(module: str, extra: str, purpose: str, error: type[Refused] = Refused) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise error(
            f"{purpose} needs the extra {extra!r}. In rlmc's folder, run: pip install '.[{extra}]'"
        ) from None
