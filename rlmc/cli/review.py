"""rlmc review PROGRAM INPUT... --out FILE"""

import argparse
from dataclasses import replace

from rlmc.cli import inputs, options, programs
from rlmc.cli.run import wait
from rlmc.cli.terminal import say
from rlmc.phrases import counted


def declare(parser: argparse.ArgumentParser) -> None:
    programs.declare(parser, inline=True)
    about = "how many random rows to answer and pay for (default: 50)"
    parser.add_argument("--rows", type=int, default=50, metavar="N", help=about)
    about = "the sheet, as xlsx, CSV or JSONL. An edited one is never replaced"
    parser.add_argument("--out", metavar="FILE", help=about)
    inputs.declare(parser)
    options.declare(parser, "review")


def execute(args: argparse.Namespace) -> int:
    from rlmc.cli.output import present
    from rlmc.reviews import guide
    from rlmc.reviews.reviewing import Review

    programs.settle_positionals(args)
    program, params = programs.load(args), programs.parameters(args)
    review = Review(program, inputs.read(args), args.rows, args.out, params, options.read(args))
    result = review.finish(wait(review.prepared, review.discard))
    if "out" in result.details:
        say(f"rlmc: Wrote {counted(len(result.partial), 'row')} to {args.out}")
        if not args.out.lower().endswith(".xlsx"):  # a workbook has these words in it
            say(
                "\n\n".join(
                    ["rlmc: Pass it on with this note:", *guide.paragraphs(review.labels), ""]
                )
            )
        say("rlmc: Once it is corrected, give it to `rlmc eval`, `rlmc tune` or --corrections.")
    elif args.out:
        say(f"rlmc: {args.out} was not written, since part of a sample is not a random one.")
    return present(replace(result, partial=None) if args.out else result, args.json)
