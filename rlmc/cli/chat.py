"""`rlmc chat [NAME] [MESSAGE]`"""

import argparse
import io
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rlmc.chat.memory import LIMITS, SECONDS, Memory
from rlmc.chat.names import folder_named, home, known_names
from rlmc.cli import ask, options
from rlmc.cli.main import COMPLETE, INCOMPLETE
from rlmc.cli.terminal import say, show
from rlmc.errors import Refused, unknown
from rlmc.phrases import counted
from rlmc.store.addresses import is_store

if TYPE_CHECKING:
    from rlmc.api.result import Result


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "the conversation to begin or resume, or the path of its folder (default: default)"
    add("name", nargs="?", default="default", metavar="NAME", help=about)
    add("message", nargs="?", metavar="MESSAGE", help="send this alone; - sends all of stdin")
    add("--speaker", default="user", metavar="NAME", help="who is writing (default: user)")
    about = "search by meaning however long the conversation is, or never (default: up to 5 MB)"
    add("--embeddings", action=argparse.BooleanOptionalAction, help=about)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="list the conversations")
    add("--import", dest="imported", metavar="FILE", help="append a file of JSONL messages")
    add("--export", metavar="FILE", help="write the conversation as JSONL messages")
    add("--delete", action="store_true", help="delete the conversation for good")
    options.declare(parser, "chat")
    parser.add_argument("--quiet", action="store_true", help="do not show each turn")
    parser.epilog = (
        "In a chat the defaults are {max_iterations} iterations, {max_subcalls} subcalls, "
        "{max_subcall_chars:,} characters a subcall and {seconds} seconds. They and --max-seconds "
        "hold for each reply. The other caps hold for all together."
    ).format(**LIMITS, seconds=SECONDS)


def execute(args: argparse.Namespace) -> int:
    if "" in (args.imported, args.export):
        raise Refused("--import and --export take the name of a file, and this one is empty.")
    if args.message is not None and (args.list or args.imported or args.export or args.delete):
        raise Refused("--list, --import, --export and --delete take no message.")
    if args.list:
        _list()
    elif args.imported:
        _import(args)
    elif args.export:
        with _existing(args.name) as memory:
            memory.export_messages(args.export)
            say(f"Wrote {counted(len(memory), 'message')} to {args.export}.")
    elif args.delete:
        _existing(args.name).delete()
        say(f"Deleted {args.name}. Records of its replies remain until `rlmc runs clear`.")
    else:
        return _talk(args)
    return COMPLETE


def _existing(name: str) -> Memory:
    if not is_store(folder_named(name)):
        raise Refused(unknown("conversation", name, known_names()))
    return Memory(folder_named(name))


def _list() -> None:
    for name in known_names():
        try:
            with Memory(home() / name) as memory:
                show(f"{name}\t{counted(len(memory), 'turn')}\t{home() / name}")
        except Refused as refusal:
            say(f"rlmc: {refusal}")
    if not known_names():
        say(f"There are no conversations in {home()}.")


def _import(args: argparse.Namespace) -> None:
    is_new = not is_store(folder_named(args.name))
    with Memory(folder_named(args.name), embeddings=args.embeddings) as memory:
        try:
            added = memory.import_messages(args.imported)
        except Refused:
            if is_new and not len(memory):
                memory.delete()
            raise
        say(
            f"Imported {counted(added, 'message')}. {args.name} has {counted(len(memory), 'turn')}."
        )


def _talk(args: argparse.Namespace) -> int:
    from rlmc.root.resources import Resources

    untimed = argparse.Namespace(**vars(args) | {"max_seconds": None})
    chosen: Any = options.read(untimed)
    Resources("chat", chosen).require_root_model()  # before anyone has typed a thing
    on_turn, status = None if args.quiet else ask.show_turn, COMPLETE
    with Memory(folder_named(args.name), embeddings=args.embeddings) as memory:
        if args.message is None and sys.stdin.isatty():
            say(f"{args.name} has {counted(len(memory), 'turn')}. Ctrl-D leaves.")
        for message in _messages(args.message):
            result = memory._reply(message, args.speaker, args.max_seconds, on_turn, chosen)
            _present(result, args.json)
            status = status if result.complete else INCOMPLETE
    return status


def _messages(given: str | None) -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    if given is not None:
        yield sys.stdin.read() if given == "-" else given
    elif sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  importing it gives input() line editing
        with suppress(EOFError):
            yield from filter(str.strip, iter(lambda: input("> "), None))
    else:
        yield from (line.rstrip("\r\n") for line in sys.stdin if line.strip())


def _present(result: "Result", as_data: bool) -> None:
    from rlmc.api.result import as_json, shortfall
    from rlmc.cli.output import show_json

    if as_data:
        show_json(as_json(result))
    elif result.partial is not None:
        show(result.partial)
    sys.stdout.flush()
    if not result.complete:
        kind = "There is no reply" if result.partial is None else "This reply may fall short"
        say(f"rlmc: {kind}: {shortfall(result)}. Your message is stored.")
    say(
        f"rlmc: {counted(result.usage.tokens, 'token')} used; sending the whole history takes "
        f"{result.details['history_tokens']:,} ({result.usage})"
    )
