"""rlmc run FILE.rlm INPUT..."""

import argparse
from dataclasses import replace
from pathlib import Path

from rlmc.api.result import Interrupted, Result
from rlmc.cli import inputs, options
from rlmc.cli.output import present, show_lines, show_value
from rlmc.cli.terminal import say
from rlmc.errors import Error, Refused
from rlmc.phrases import counted
from rlmc.root.exporting import as_rows, check_path, parts_for, write_value
from rlmc.root.rerun import rerun
from rlmc.sinks import marked


def execute(args: argparse.Namespace) -> int:
    if args.param or args.stats or args.tuned:
        raise Refused("A .rlm program takes no --param, --tuned or --stats.")
    file = None if args.out in (None, "-") else Path(args.out).expanduser()
    if file:
        check_path(file)
    try:
        result = rerun(args.program, inputs.read(args), **options.read(args))
    except Interrupted as interrupted:
        result = interrupted.result
    if file and (result.complete or result.partial is not None):
        result = _write(result, file)
    elif args.out == "-" and result.partial is not None:
        show_lines(as_rows(result.partial))
        result = replace(result, partial=None)
    return present(result, args.json)


def _write(result: Result, file: Path) -> Result:
    value, written = result.partial, []
    for name, part in parts_for(file, value).items():
        path = marked(marked(file, str(name)), "" if result.complete else "partial")
        try:
            count = write_value(path, part)
        except Error:
            show_value(value)  # it has been paid for
            raise
        written.append({"file": str(path), "rows": count})
        say(f"rlmc: Wrote {'the answer' if count is None else counted(count, 'row')} to {path}")
    return replace(result, partial=None, details={**result.details, "out": written})
