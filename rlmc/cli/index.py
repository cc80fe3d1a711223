"""`rlmc index STORE INPUT...`"""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rlmc.cli import inputs
from rlmc.cli.main import COMPLETE, INCOMPLETE
from rlmc.cli.terminal import say
from rlmc.errors import Refused
from rlmc.phrases import counted
from rlmc.sources.options import ReadOptions
from rlmc.sources.paths import STDIN, find
from rlmc.store.addresses import names_a_store
from rlmc.store.backend import Progress
from rlmc.store.store import Store, totals, update

_LOG_EVERY = 10  # seconds between lines of progress, when stderr is no terminal


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("store", metavar="STORE", help="a folder, or chroma://HOST:PORT/COLLECTION")
    add("inputs", nargs="*", metavar="INPUT", help="a file, folder or glob, or - for stdin")
    add(
        "--embeddings",
        action=argparse.BooleanOptionalAction,
        help="embed however large the store is, or never (default: up to 5 MB)",
    )
    add("--text-column", default="text", metavar="NAME", help="the column to search in tables")
    add("--rebuild", action="store_true", help="make the indexes again from the stored text")
    inputs.declare_options(parser)


def execute(args: argparse.Namespace) -> int:
    is_new = not names_a_store(args.store)
    if is_new and not args.inputs:
        raise Refused(f"There is no store {args.store}. To make one: rlmc index STORE INPUT...")
    options = ReadOptions(**inputs.read_options(args))
    for word in args.inputs if is_new else ():  # a mistyped input should leave no empty store
        if word != STDIN and not os.path.exists(word):
            find(word, options)
    with Store(args.store, embeddings=args.embeddings) as store:
        with _progress() as progress:
            done = update(store, args.inputs, options, args.text_column, progress, args.rebuild)
        documents, characters = totals(store)
    failed = f", {len(done.failed):,} failed" if done.failed else ""
    say(
        f"Files: {done.added:,} added, {done.changed:,} changed, {done.unchanged:,} unchanged, "
        f"{done.removed:,} removed{failed}. {args.store} holds {counted(documents, 'document')}, "
        f"{counted(characters, 'character')}."
    )
    return INCOMPLETE if done.failed else COMPLETE


@contextmanager
def _progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Log()
        return
    from rich import progress
    from rich.console import Console

    columns = [*progress.Progress.get_default_columns(), progress.MofNCompleteColumn()]
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield show


class _Log:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() - self._last > _LOG_EVERY:
            self._last = time.monotonic()
            say(f"rlmc: {stage}: {done:,} of {total:,}")
