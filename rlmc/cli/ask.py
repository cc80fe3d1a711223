"""rlmc ask QUESTION INPUT..."""

import argparse
import textwrap
from typing import TYPE_CHECKING

from rlmc.cli import inputs, options
from rlmc.cli.terminal import say

if TYPE_CHECKING:
    from rlmc.api.result import Result
    from rlmc.root.transcript import Transcript, Turn

_OUTPUT_SHOWN, _CITATIONS_SHOWN = 1500, 10


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question", metavar="QUESTION")
    inputs.declare(parser)
    options.declare(parser, "ask")
    parser.add_argument("--quiet", action="store_true", help="do not show each turn")
    parser.add_argument("--returns", metavar="TYPE", help="the answer's type, such as 'list[int]'")


def execute(args: argparse.Namespace) -> int:
    from rlmc.api.result import Interrupted
    from rlmc.root.annotations import read_annotation
    from rlmc.root.asking import PreparedAsk

    returns = args.returns and read_annotation(args.returns)
    on_turn = None if args.quiet else show_turn
    prepared = PreparedAsk(args.question, inputs.read(args), returns, options.read(args), on_turn)
    try:
        result = prepared.wait()
    except Interrupted as interrupted:
        result = interrupted.result
    return _present(result, args.json)


def show_turn(transcript: "Transcript", turn: "Turn") -> None:
    """Children work at the same time, so each part says whose it is."""
    from rlmc.root.output import clip

    child = f"child {'.'.join(map(str, transcript.path))}, " if transcript.path else ""
    title, text = (
        ("output", clip(turn.output, _OUTPUT_SHOWN)) if turn.output else ("code", turn.code)
    )
    if text:
        part = f"-- {child}turn {turn.number}, {title}\n{textwrap.indent(text, '   ')}"
        say(textwrap.indent(part, "    " * len(transcript.path)))


def _present(result: "Result", as_data: bool) -> int:
    from rlmc.cli.output import present
    from rlmc.ir.quotes import Quote, citation
    from rlmc.ir.values import encode
    from rlmc.phrases import clipped, counted

    status, counts = present(result, as_data), result.details
    for quote in counts["citations"][:_CITATIONS_SHOWN]:
        place = citation(Quote(**quote))
        say(f"rlmc: Cited: {clipped(encode(quote['text']), 200)}{f' ({place})' * bool(place)}")
    children = f"{counts['children']:,} {'child' if counts['children'] == 1 else 'children'}"
    turns, subcalls = counted(counts["turns"], "turn"), counted(counts["subcalls"], "subcall")
    say(f"rlmc: {turns}, {subcalls}, {children}")
    return status
