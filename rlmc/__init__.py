"""Typed programs of LLM operators over inputs too big for a model, under a hard budget."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlmc.errors import Error as Error
    from rlmc.errors import Refused as Refused
    from rlmc.root.memory import Memory as Memory
    from rlmc.sources.store import Store as Store

__version__ = "0.1.0"

# Names load on first use, so that `import rlmc` does not wait for DSPy.
_HOMES = {
    "Error": "errors",
    "Memory": "root.memory",
    "Refused": "errors",
    "Store": "sources.store",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlmc' has no attribute {name!r}")
    return getattr(import_module(f"rlmc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
