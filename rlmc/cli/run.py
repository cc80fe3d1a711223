"""rlmc run PROGRAM INPUT..."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rlmc.cli import inputs, options, programs, tables
from rlmc.cli.terminal import say
from rlmc.errors import Refused
from rlmc.notices import notes_to
from rlmc.phrases import counted

if TYPE_CHECKING:
    from rlmc.api.prepared import PreparedQuery, Sink
    from rlmc.api.result import Result


def declare(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PROGRAM.py[:name] INPUT... [flags]\n"
    parser.usage += "       %(prog)s -e EXPRESSION INPUT... [flags]"
    options.declare(parser, "run", "rerun")
    about = "write the rows as JSONL, CSV, xlsx or Parquet, or with - as JSONL to stdout"
    parser.add_argument("--out", metavar="FILE", help=about)
    programs.declare(parser, inline=True)
    inputs.declare(parser)
    tables.declare(parser)
    about = "afterwards, show what each operator did"
    parser.add_argument("--stats", action="store_true", help=about)


def execute(args: argparse.Namespace) -> int:
    from rlmc.api.running import prepare
    from rlmc.cli.output import present

    programs.settle_positionals(args)
    if args.out == "-" and args.json:
        raise Refused("--out - and --json both write to standard output. Give one of them.")
    to_database = tables.is_wanted(args)
    if args.program.lower().endswith(".rlm"):
        from rlmc.cli import saved

        return saved.execute(args)
    program, params = programs.load(args), programs.parameters(args)
    prepared = prepare(program, inputs.read(args), params, options.read(args))
    if args.out == "-":
        result = _pipe(prepared)
    elif to_database:
        result = tables.write(prepared, args, wait)
    else:
        result = wait(prepared) if args.out is None else _write(prepared, Path(args.out))
    if result.stopped and prepared.counts_rows:
        done, total = prepared.progress()
        say(f"rlmc: It got through {done:,} of about {total:,} rows or pairs.")
    if args.stats:
        say(result.plan)
    return present(result, args.json)


def wait(prepared: "PreparedQuery", sink: "Sink | None" = None, shown: bool = True) -> "Result":
    from rlmc.api.result import Interrupted
    from rlmc.cli.progress import progress

    try:
        with progress(prepared, shown) as update:
            return prepared.wait(sink, update)
    except Interrupted as interrupted:
        return interrupted.result


def _pipe(prepared: "PreparedQuery") -> "Result":
    """A line of JSON for each row, as it finishes. A reader that leaves stops the spending."""
    import asyncio

    from rlmc.cli.output import show_lines

    if not prepared.is_single:
        raise Refused("--out - takes a program that returns one query. Give --out FILE or --json.")
    prepared.pace_by_reader()

    async def sink(_: str, rows: list[dict[str, object]]) -> None:
        await asyncio.to_thread(show_lines, rows)  # a slow reader must not stall the requests

    return wait(prepared, sink, shown=not sys.stdout.isatty())


def _write(prepared: "PreparedQuery", file: Path) -> "Result":
    from rlmc.sinks import marked, open_outputs

    with notes_to([]) as notes, open_outputs(file, prepared.schemas) as writers:

        async def sink(name: str, rows: list[dict[str, object]]) -> None:
            writers[name].write(rows)

        result = wait(prepared, sink)
        for writer in () if result.complete else writers.values():
            writer.path = marked(writer.path, "partial")  # only a whole result gets that name
    written = []
    for name, writer in writers.items():
        count = prepared.rows_given(name)
        written.append({"file": str(writer.path), "rows": count})
        say(f"rlmc: Wrote {counted(count, 'row')} to {writer.path}")
        if (earlier := marked(writer.path, "partial")).exists():
            say(f"rlmc: {earlier} is left from an earlier run, and can be deleted.")
    return replace(
        result, notes=[*notes, *result.notes], details={**result.details, "out": written}
    )
