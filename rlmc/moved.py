"""Keep released import paths working, because a pickle names each class by its path."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, cast

# A released path, and where that class or function is today. Both are relative to `rlmc`.
MOVED = {
    "api.module.Program": "tuning.program.Program",
    "api.module.program": "program",
    "api.predictor.Operator": "tuning.predictor.Operator",
    "root.memory.Memory": "Memory",
    "runtime.notices.Said": "runtime.notices.ShownNotices",
    "sources.encoding.Encoding": "sources.options.ReadOptions",  # held, but never read
    "sources.inputs.load": "inputs.load",
    "sources.options.Options": "sources.options.ReadOptions",
    "sources.spool.Spool": "sources.tempfiles.TempFile",
    "sources.store.indexing.Indexed": "store.indexing.Indexed",
    "sources.store.store.Store": "Store",
}


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    """Finds each module on a released path, whether or not it still has a file."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "rlmc" or not any(f"rlmc.{old}".startswith(f"{name}.") for old in MOVED):
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        spec.loader = cast(Any, _Loader(spec.loader))
        return spec


class _Loader:
    """Loads a module as usual, and has it look up missing names in MOVED."""

    def __init__(self, usual: Any) -> None:
        self._usual = usual

    def __getattr__(self, name: str) -> Any:
        return getattr(self._usual, name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_look_up, module.__name__)
        if self._usual:
            self._usual.exec_module(module)


def _look_up(module: str, name: str) -> Any:
    if not (path := MOVED.get(f"{module}.{name}".removeprefix("rlmc."))):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    home, _, name = f"rlmc.{path}".rpartition(".")
    return getattr(import_module(home), name)
