"""`--out` to a database: its flags, and the write."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from rlmc.cli.terminal import say
from rlmc.errors import Error, Refused
from rlmc.phrases import counted
from rlmc.sources.sql import is_database

if TYPE_CHECKING:
    from rlmc.api.prepared import PreparedQuery, Sink
    from rlmc.api.result import Result


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("writing to a database, with --out URL").add_argument
    add("--out-table", metavar="NAME", help="the table, which is created if it is new")
    about = (
        "update the rows that have the same value here, and add the rest; repeat for a compound key"
    )
    add("--out-key", action="append", metavar="COLUMN", help=about)
    about = "what to do if the table exists (default: fail, unless there is a key)"
    add("--out-if-exists", choices=("fail", "append", "replace"), help=about)
    add("--out-partial", action="store_true", help="write the rows of an incomplete run too")


def is_wanted(args: argparse.Namespace) -> bool:
    """Whether `--out` names a database. Refuses its flags if not."""
    wanted = args.out is not None and is_database(args.out)
    if not wanted and (args.out_table or args.out_key or args.out_if_exists or args.out_partial):
        raise Refused(
            "--out-table, --out-key, --out-if-exists and --out-partial need a database. Give "
            "--out a URL, or a file whose name ends in .db, .sqlite or .duckdb."
        )
    return wanted


def write(
    prepared: "PreparedQuery",
    args: argparse.Namespace,
    run: Callable[["PreparedQuery", "Sink"], "Result"],
) -> "Result":
    """Each of several outputs gets a table of its own, as in rows_NAME."""
    from rlmc.sinks.database import DatabaseWriter

    schemas = prepared.schemas
    writer = DatabaseWriter(args.out, args.out_table, schemas, args.out_key, args.out_if_exists)
    writer.check()

    async def sink(name: str, rows: list[dict[str, object]]) -> None:
        writer.write(name, rows)

    result, counts = run(prepared, sink), {}
    if result.complete or args.out_partial:
        try:
            counts = writer.commit()
        except Error as error:  # a Refused too, whose exit status would say that nothing was spent
            raise Error(f"{error}\nRun again: answers that are cached cost nothing.") from None
    else:
        say(f"rlmc: Nothing was written to {writer.name}. --out-partial writes what is done.")
    for table, count in counts.items():
        say(f"rlmc: Wrote {counted(count, 'row')} to the table {table!r} in {writer.name}")
    written = [{"database": writer.name, "table": t, "rows": count} for t, count in counts.items()]
    return replace(result, details={**result.details, "out": written})
