"""rlmc ask QUESTION INPUT..."""

import argparse
import textwrap
from typing import TYPE_CHECKING, Any

from rlmc.cli import inputs, options
from rlmc.cli.terminal import say
from rlmc.errors import Refused

if TYPE_CHECKING:
    from rlmc.api.result import Result
    from rlmc.root.transcript import Transcript, Turn

_LIMITS: dict[str, tuple[type, str, str]] = {
    "max_iterations": (int, "N", "the root model's turns, and each child's (20)"),
    "max_depth": (int, "N", "how deep children go. 0 allows no subcalls (2)"),
    "max_subcalls": (int, "N", "requests other than the root model's own turns"),
    "max_subcall_chars": (int, "N", "the size of one rlm() call"),
    "turn_seconds": (float, "SECONDS", "computing in one turn (10)"),
}
_OUTPUT_SHOWN = 1500


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question", metavar="QUESTION")
    inputs.declare(parser)
    options.declare(parser)
    declare_root(parser)
    parser.add_argument("--returns", metavar="TYPE", help="the answer's type, such as 'list[int]'")
    parser.add_argument("--save", metavar="FILE.rlm", help="keep the code, for `rlmc run`")


def declare_root(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("root model", "it inherits nothing from --model's options")
    about = "the model that writes the code (default: --model, which reads for it)"
    group.add_argument("--root-model", metavar="NAME", help=about)
    for name, (metavar, _, about) in options.MODEL_FLAGS.items():
        group.add_argument(f"--root-{name.replace('_', '-')}", metavar=metavar, help=about)
    declare_limits(parser, "limits on a root model's code")
    parser.add_argument("--quiet", action="store_true", help="do not show each turn")


def declare_limits(parser: argparse.ArgumentParser, title: str) -> None:
    group = parser.add_argument_group(title)
    for name, (kind, metavar, about) in _LIMITS.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=about)


def read_limits(args: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in _LIMITS if (value := getattr(args, name)) is not None}


def read_root(args: argparse.Namespace) -> dict[str, Any]:
    from rlmc.models.model import Model

    texts = {name: getattr(args, f"root_{name}") for name in options.MODEL_FLAGS}
    given = {
        name: options.model_setting(name, text, "--root-") for name, text in texts.items() if text
    }
    if given and not args.root_model:
        flag = f"--root-{next(iter(given)).replace('_', '-')}"
        raise Refused(f"{flag} describes a root model. Give --root-model NAME too.")
    return {"root_model": args.root_model and Model(args.root_model, **given), **read_limits(args)}


def execute(args: argparse.Namespace) -> int:
    from rlmc.api.result import Interrupted
    from rlmc.api.waiting import wait
    from rlmc.root.annotations import read_annotation
    from rlmc.root.asking import PreparedAsk
    from rlmc.root.conversation import Problem
    from rlmc.root.finals import AnswerType

    expected = AnswerType(args.returns and read_annotation(args.returns))
    problem = Problem(args.question, inputs.read(args), expected)
    chosen: dict[str, Any] = {**options.read(args), **read_root(args), "save": args.save}
    prepared = PreparedAsk(problem, None if args.quiet else show_turn, **chosen)
    try:
        result = wait(prepared.resources.session, prepared.answer)
    except Interrupted as interrupted:
        result = interrupted.result
    return _present(result, args.json)


def execute_saved(args: argparse.Namespace) -> int:
    """rlmc run FILE.rlm INPUT..."""
    from rlmc.api.result import Interrupted
    from rlmc.cli.output import present
    from rlmc.root.rerun import rerun

    if args.param or args.out or args.stats or args.tuned:
        raise Refused("A .rlm program takes no --param, --tuned, --stats or --out. Use --json.")
    chosen: dict[str, Any] = {**options.read(args), **read_limits(args)}
    try:
        return present(rerun(args.program, inputs.read(args), **chosen), args.json)
    except Interrupted as interrupted:
        return present(interrupted.result, args.json)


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
    from rlmc.phrases import counted

    status, counts = present(result, as_data), result.details
    children = f"{counts['children']:,} {'child' if counts['children'] == 1 else 'children'}"
    turns, subcalls = counted(counts["turns"], "turn"), counted(counts["subcalls"], "subcall")
    say(f"rlmc: {turns}, {subcalls}, {children}")
    return status
