"""A live bar on stderr, with rows answered, money spent and time left."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from rlmc.api.prepared import PreparedQuery
from rlmc.phrases import counted, dollars


@contextmanager
def progress(prepared: PreparedQuery) -> Iterator[None]:
    console = Console(stderr=True)
    if not (console.is_terminal and prepared.plan.semantic):
        yield
        return
    columns = (BarColumn(), TextColumn("{task.description}"), TimeRemainingColumn(), "left")
    finished = threading.Event()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)

        def watch() -> None:
            while not finished.wait(0.1):
                done, total = prepared.progress()
                spent = prepared.session.ledger.spent
                cost = f"{counted(spent.calls, 'request')}  {dollars(spent.usd)}"
                text = f"{done:,}/{total:,} rows  {cost}"
                bar.update(task, completed=done, total=total, description=text)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            finished.set()
            watcher.join()
