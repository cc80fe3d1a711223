"""The `rlmc` command. Each subcommand is a module with `declare(parser)` and `execute(args)`."""

import argparse
import io
import logging
import os
import sys
from importlib import import_module

from rlmc import __version__
from rlmc.cli.terminal import say
from rlmc.errors import Error, Refused

COMPLETE, FAILED, REFUSED, INCOMPLETE, INTERRUPTED = 0, 1, 2, 3, 130

COMMANDS = {
    "run": "run a program on an input",
    "explain": "show a program's plan and cost, and send nothing",
    "ask": "have a root model answer a question about an input",
    "chat": "talk with a root model that searches the whole conversation",
    "tune": "improve a program's prompts on labelled rows",
    "eval": "score a program on labelled rows",
    "index": "put files into a store",
    "search": "search a store",
    "runs": "list past runs and their cost",
    "report": "write a run as an HTML page",
    "cache": "show or clear the cache",
}


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    name = _parser().parse_args(words[:1]).command
    # Only the chosen command is imported, which keeps --help quick.
    command = import_module(f"rlmc.cli.{name}")
    parser = argparse.ArgumentParser(f"rlmc {name}", description=COMMANDS[name], allow_abbrev=False)
    command.declare(parser)
    args = parser.parse_intermixed_args(words[1:])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logger, messages = logging.getLogger("rlmc"), _Messages()
    logger.addHandler(messages)
    try:
        status: int = command.execute(args)
        sys.stdout.flush()
        return status
    except Error as error:
        say(f"rlmc: {error}")
        return REFUSED if isinstance(error, Refused) else FAILED
    except KeyboardInterrupt:
        say("rlmc: interrupted")
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:
        say(f"rlmc: {error}")
        return FAILED
    finally:
        logger.removeHandler(messages)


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
