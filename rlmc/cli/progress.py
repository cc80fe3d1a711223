"""A live bar on stderr, with rows answered, money spent and time left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from rlmc.api.prepared import PreparedQuery


@contextmanager
def progress(prepared: PreparedQuery, shown: bool = True) -> Iterator[Callable[[], None] | None]:
    """Yields the function that brings the bar up to date, if there is a bar."""
    console = Console(stderr=True)
    if not (shown and console.is_terminal and prepared.asks_model):
        yield None
        return
    columns = (BarColumn(), TextColumn("{task.description}"), TimeRemainingColumn(), "left")
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)

        def update() -> None:
            done, total = prepared.progress()
            bar.update(task, completed=done, total=total, description=prepared.status())

        yield update
