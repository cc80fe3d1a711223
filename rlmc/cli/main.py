"""The `rlmc` command. Each subcommand is a module with `declare(parser)` and `execute(args)`."""

import argparse
import errno
import gc
import io
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import takewhile
from typing import NoReturn

from rlmc import __version__
from rlmc.cli.terminal import say
from rlmc.errors import Error, Refused

COMPLETE, FAILED, REFUSED, INCOMPLETE, INTERRUPTED = 0, 1, 2, 3, 130

COMMANDS = {
    "run": "run a program on an input",
    "explain": "show a program's plan and cost, and send nothing",
    "ask": "have a root model answer a question about an input",
    "chat": "talk with a root model that searches the whole conversation",
    "mcp": "serve the sandbox to a coding agent, over MCP",
    "guide": "print the language in brief, for an agent that writes programs",
    "review": "write a random sample of the answers as a sheet to correct",
    "tune": "improve a program's prompts on labelled rows",
    "eval": "score a program on labelled rows",
    "index": "put files into a store",
    "search": "search a store",
    "runs": "list past runs and their cost",
    "report": "write a run as an HTML page",
    "batches": "list or cancel the batch jobs that are waiting",
    "cache": "show or clear the cache",
}


def main(argv: list[str] | None = None) -> int:
    _replace_closed_streams()
    words = sys.argv[1:] if argv is None else argv
    if argv is None:  # the process is ours. Rows hold no cycles, so searching often finds nothing
        gc.set_threshold(10_000)
    logger, messages = logging.getLogger("rlmc"), _Messages()
    logger.addHandler(messages)
    try:
        with _sigterm_as_interrupt():
            status = _execute(words)
            sys.stdout.flush()
            return status
    except Error as error:
        return _failed(words, str(error), REFUSED if isinstance(error, Refused) else FAILED)
    except KeyboardInterrupt:
        return _failed(words, "interrupted", INTERRUPTED)
    except OSError as error:
        if isinstance(error, BrokenPipeError):  # a reader such as `head` has seen enough
            return FAILED
        is_closed = error.errno == errno.EBADF
        message = "Standard input or output is closed." if is_closed else str(error)
        return _failed(words, message, FAILED)
    finally:
        logger.removeHandler(messages)
        _flush_or_discard()


def _failed(words: list[str], message: str, status: int) -> int:
    say(f"rlmc: {message}")
    _print_as_json(words, message, status)
    return status


def _print_as_json(words: list[str], message: str, status: int) -> None:
    """Under --json, stdout holds JSON however the command ends."""
    if "--json" in takewhile("--".__ne__, words):
        with suppress(OSError):
            print(json.dumps({"complete": False, "refused": status == REFUSED, "error": message}))


def _execute(words: list[str]) -> int:
    name = _parser().parse_args(words[:1]).command
    # Only the chosen command is imported, which keeps --help quick.
    command = import_module(f"rlmc.cli.{name}")

    class Parser(argparse.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            _print_as_json(words, message, REFUSED)
            super().error(message)

    parser = Parser(f"rlmc {name}", description=COMMANDS[name], allow_abbrev=False)
    command.declare(parser)
    args = parser.parse_intermixed_args(words[1:])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    return int(command.execute(args))


def _replace_closed_streams() -> None:
    """Python makes them None. With these, reading or writing data fails, and messages vanish."""
    streams = (
        ("stdin", os.O_WRONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_WRONLY, "w"),
    )
    for name, access, mode in streams:
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode, encoding="utf-8"))


def _flush_or_discard() -> None:
    """What cannot be written would otherwise raise again as Python exits."""
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    is_ours = threading.current_thread() is threading.main_thread()
    if not (is_ours and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL):
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "rlmc", description="Run typed programs of LLM operators under a hard budget."
    )
    parser.add_argument("--version", action="version", version=f"rlmc {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"rlmc: {record.getMessage()}")
