"""rlmc batches [cancel JOB... | forget JOB...]"""

import argparse
from datetime import datetime
from typing import TYPE_CHECKING, Any

from rlmc.cli import options
from rlmc.cli.main import COMPLETE, FAILED
from rlmc.cli.terminal import say
from rlmc.errors import Refused, unknown
from rlmc.phrases import dollars

if TYPE_CHECKING:
    from rlmc.runtime.batches.tickets import Ticket, Tickets


def declare(parser: argparse.ArgumentParser) -> None:
    about = "cancel keeps the answers so far for the next run, and forget deletes the ticket"
    choices = ["show", "cancel", "forget"]
    parser.add_argument("action", nargs="?", choices=choices, default="show", help=about)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help="as the list names it")
    parser.add_argument("--all", action="store_true", help="every job in the list")
    about = "the variable that holds the key, if the run was given the key itself"
    parser.add_argument("--api-key-env", metavar="VARIABLE", help=about)
    options.declare_cache(parser)
    parser.add_argument("--json", action="store_true", help="print as JSON")


def execute(args: argparse.Namespace) -> int:
    from rlmc.cli.output import show_json, show_table
    from rlmc.home import cache_folder
    from rlmc.runtime import loop
    from rlmc.runtime.batches.managing import look_up
    from rlmc.runtime.batches.tickets import Tickets

    folder = Tickets(cache_folder(args.cache))
    tickets = _chosen(folder, args)
    if args.action == "forget":
        found = [_forget(folder, ticket) for ticket in tickets]
    else:
        cancel = args.action == "cancel"
        found = [loop.start(look_up(t, args.api_key_env, cancel)).result() for t in tickets]
    rows = [_as_row(ticket, *each) for ticket, each in zip(tickets, found, strict=True)]
    if args.json:
        show_json(rows)
    elif rows:
        shown = ("job", "model", "operators", "submitted", "state", "done", "requests")
        show_table([{k: r[k] for k in shown} | {"at most": dollars(r["most_usd"])} for r in rows])
    else:
        say(f"rlmc: No batch job is waiting in {folder.path}.")
    problems = [f"rlmc: {row['job']}: {row['error']}" for row in rows if row["error"]]
    for problem in problems:
        say(problem)
    return FAILED if problems and args.action != "show" else COMPLETE


def _chosen(folder: "Tickets", args: argparse.Namespace) -> list["Ticket"]:
    waiting = sorted((each for each in folder if each.unread), key=lambda t: t.submission.time)
    if args.action != "show" and bool(args.jobs) == args.all:
        raise Refused(f"Name the jobs to {args.action}, or give --all. `rlmc batches` lists them.")
    labels = [ticket.label for ticket in waiting]
    for job in args.jobs:
        if job not in labels:
            raise Refused(unknown("batch job", job, labels))
    return [ticket for ticket in waiting if ticket.label in (args.jobs or labels)]


def _forget(folder: "Tickets", ticket: "Ticket") -> tuple[str, int | None, str | None]:
    if not (lock := folder.lock(ticket.run)):
        return "in use", None, "A run is waiting for it. Stop that first."
    folder.delete(ticket)
    lock.release()
    return "forgotten", None, None


def _as_row(ticket: "Ticket", state: str, done: int | None, error: str | None) -> dict[str, Any]:
    submitted = datetime.fromtimestamp(ticket.submission.time).astimezone()
    return {
        "job": ticket.label,
        "model": ticket.model["name"],
        "operators": ticket.operators,
        "submitted": submitted.isoformat(timespec="seconds"),
        "state": state,
        "done": done,
        "requests": ticket.submission.requests,
        "most_usd": ticket.worst.usd,
        "error": error,
    }
