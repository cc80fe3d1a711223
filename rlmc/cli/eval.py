"""rlmc eval PROGRAM LABELLED_FILE"""

import argparse
import re
from dataclasses import asdict
from typing import Any

from rlmc.cli import inputs, options, programs
from rlmc.cli.terminal import show
from rlmc.errors import Refused


def declare(parser: argparse.ArgumentParser) -> None:
    declare_labelled(parser)
    about = "pack sizes to compare, such as 1,10,50"
    parser.add_argument("--packs", metavar="SIZES", help=about)
    about = "also try the model that --model ALIAS=NAME names"
    parser.add_argument("--compare", action="append", default=[], metavar="ALIAS", help=about)
    options.declare(parser, "eval")


def declare_labelled(parser: argparse.ArgumentParser) -> None:
    programs.declare(parser)
    about = "a table of the operators' inputs, with a column of labels named after each output"
    parser.add_argument("inputs", nargs=1, metavar="LABELLED_FILE", help=about)
    about = "the column, or an expression, with the labels, if it is not named after the output"
    parser.add_argument(
        "--label", action="append", default=[], metavar="[OUTPUT=]COLUMN", help=about
    )
    about = "by default f1 for filters and pairs, overlap for text and lists, and else accuracy"
    parser.add_argument("--metric", choices=("accuracy", "f1", "overlap"), help=about)
    inputs.declare_options(parser)
    inputs.declare_database(parser)


def execute(args: argparse.Namespace) -> int:
    from rlmc.tuning.evaluation import evaluate

    if args.packs is not None and not re.fullmatch(r"[0-9]+(, *[0-9]+)*", args.packs):
        raise Refused(f"--packs takes sizes such as 1,10,50, not {args.packs!r}.")
    for alias in args.compare:
        if not alias.isidentifier():
            raise Refused(f"--compare takes an alias: --model other={alias} --compare other")
    packs = [int(size) for size in args.packs.split(",")] if args.packs else []
    result = evaluate(**read_labelled(args), compare=args.compare, packs=packs)
    return present(result, asdict(result), args.json)


def read_labelled(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments that `evaluate` and `tune` share."""
    program = programs.load(args)
    [table] = inputs.read(args).values()
    named = [re.fullmatch(r"([\w.]+)=(?!=)(.*)", text, re.DOTALL) for text in args.label]
    if len(named) > 1 and not all(named):
        raise Refused("With several labels, write each as --label OUTPUT=COLUMN.")
    labels = {m[1]: m[2] for m in named if m} if all(named) else args.label[0]
    given = {"labels": labels, "metric": args.metric, "params": programs.parameters(args)}
    return {"program": program, "labelled": table, **given, **options.read(args)}


def present(result: Any, data: dict[str, Any], as_data: bool) -> int:
    from rlmc.cli.output import exit_status, show_json

    if as_data:
        show_json({"complete": not result.stopped, **data})
    else:
        show(str(result))
    return exit_status(not result.stopped, result.stopped)
