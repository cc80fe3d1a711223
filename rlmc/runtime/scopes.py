"""Which budgets cover the code that is running.

A context variable holds them, so each asyncio task has its own. Python gives a new thread an empty
context, so starting a thread and submitting to a pool are wrapped to hand the budgets on. Outside
a `with budget:` block or a run, the wrappers change nothing.
"""

import asyncio
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from rlmc.runtime.accounts import Caps


@dataclass(eq=False)
class _Scope:
    budgets: tuple[Caps, ...]
    outer: "_Scope | None"
    is_open: bool = True


_scope: ContextVar[_Scope | None] = ContextVar("scope", default=None)
_submitting = ContextVar("submitting", default=False)
_of_process: list[_Scope] = []
"""Blocks on the main thread, outside any task. They cover threads that were there before, too."""


def surrounding_budgets() -> tuple[Caps, ...]:
    """Those of the blocks and the runs that the caller is in, outermost first."""
    scope = _current() or next(reversed(_of_process), None)
    return scope.budgets if scope else ()


@contextmanager
def covered_by(budgets: Sequence[Caps], all_threads: bool = False) -> Iterator[None]:
    """Exactly these budgets cover the block, and the tasks and threads that it starts.

    `all_threads` applies only to a block on the main thread, outside any task.
    """
    _wrap_threads()
    scope = _Scope(tuple(budgets), _scope.get())
    is_main = all_threads and threading.current_thread() is threading.main_thread()
    if is_global := is_main and not _in_task():
        _of_process.append(scope)
    _scope.set(scope)
    try:
        yield
    finally:
        scope.is_open = False
        _scope.set(scope.outer)
        if is_global:
            _of_process.remove(scope)


def _current() -> _Scope | None:
    if scope := _scope.get():
        return scope
    scope = getattr(threading.current_thread(), "_rlmc_scope", None)
    while scope and not scope.is_open:  # a thread can outlive its block, and do other work
        scope = scope.outer
    return scope


def _in_task() -> bool:
    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False


@functools.cache
def _wrap_threads() -> None:
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_in_scope(thread: threading.Thread) -> None:
        if not _submitting.get() and (scope := _current()):
            thread._rlmc_scope = scope  # type: ignore[attr-defined]
        start(thread)

    @functools.wraps(submit)
    def submit_in_scope(pool: Any, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if scope := _current():
            work = functools.partial(_call_with, _scope, scope, work)
        # The work is covered, not the pool's thread, which other tasks will use too.
        return _call_with(_submitting, True, submit, pool, work, *args, **kwargs)

    threading.Thread.start = start_in_scope  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_in_scope  # type: ignore[method-assign]


def _call_with(
    variable: ContextVar[Any], value: Any, work: Any, /, *args: Any, **named: Any
) -> Any:
    token = variable.set(value)
    try:
        return work(*args, **named)
    finally:
        variable.reset(token)
