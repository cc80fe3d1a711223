"""rlmc batches [cancel JOB... | forget JOB...]"""

import argparse

from rlmc.cli import options
from rlmc.cli.main import COMPLETE, FAILED
from rlmc.cli.terminal import say
from rlmc.errors import Refused
from rlmc.phrases import dollars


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
    from rlmc.api.stored import CacheFolder
    from rlmc.cli.output import show_json, show_table

    if args.action != "show" and bool(args.jobs) == args.all:
        raise Refused(f"Name the jobs to {args.action}, or give --all. `rlmc batches` lists them.")
    folder = CacheFolder(args.cache)
    tickets = folder.waiting_jobs(args.jobs)
    if args.action == "forget":
        rows = list(map(folder.forget_job, tickets))
    else:
        rows = [folder.look_up_job(t, args.api_key_env, args.action == "cancel") for t in tickets]
    if args.json:
        show_json(rows)
    elif rows:
        shown = ("job", "model", "operators", "submitted", "state", "done", "requests")
        show_table([{k: r[k] for k in shown} | {"at most": dollars(r["most_usd"])} for r in rows])
    else:
        say(f"rlmc: No batch job is waiting in {folder.tickets.path}.")
    problems = [f"rlmc: {row['job']}: {row['error']}" for row in rows if row["error"]]
    for problem in problems:
        say(problem)
    return FAILED if problems and args.action != "show" else COMPLETE
