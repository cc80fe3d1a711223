"""rlmc explain PROGRAM INPUT..."""

import argparse
from dataclasses import asdict

from rlmc.cli import inputs, options, programs, run
from rlmc.cli.main import COMPLETE
from rlmc.cli.terminal import show


def declare(parser: argparse.ArgumentParser) -> None:
    run.declare(parser)
    parser.add_argument("--mermaid", action="store_true", help="print the plan as a Mermaid chart")


def execute(args: argparse.Namespace) -> int:
    from rlmc.api.running import explain
    from rlmc.cli.output import show_json

    programs.settle_positionals(args)
    program, params = programs.load(args), programs.parameters(args)
    explained = explain(program, inputs.read(args), params=params, **options.read(args))
    if args.json:
        show_json(asdict(explained))
    else:
        show(explained.mermaid if args.mermaid else str(explained))
    return COMPLETE
