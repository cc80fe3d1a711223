"""Keep a search for files inside certain folders, whatever links and globs lead to."""

import glob
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_test: ContextVar[Callable[[Path], bool] | None] = ContextVar("confinement", default=None)


@contextmanager
def confined_to(is_inside: Callable[[Path], bool]) -> Iterator[None]:
    """In this block, folders and globs give only paths that pass the test, and list no others."""
    token = _test.set(is_inside)
    try:
        yield
    finally:
        _test.reset(token)


def is_allowed(path: Path) -> bool:
    test = _test.get()
    return test is None or test(path)


def expand(pattern: str) -> list[Path]:
    if _test.get() is None:
        return list(map(Path, glob.glob(pattern, recursive=True)))
    path = Path(pattern)
    base = next(parent for parent in path.parents if parent.is_dir())
    return list(_expand(base, path.relative_to(base).parts))


def _expand(base: Path, parts: Sequence[str]) -> Iterator[Path]:
    """One level at a time, since `glob` would list a folder that a link leads out to."""
    if not is_allowed(base):
        return
    if not parts:
        yield base
    elif parts[0] == "**":
        yield from _expand(base, parts[1:])
        for name in glob.glob("*", root_dir=base):
            if (child := base / name).is_dir() and not child.is_symlink():
                yield from _expand(child, parts)
    else:
        for name in glob.glob(parts[0], root_dir=base):
            yield from _expand(base / name, parts[1:])
