"""rlmc runs [clear]"""

import argparse
from dataclasses import asdict
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

from rlmc.cli import options
from rlmc.cli.main import COMPLETE
from rlmc.cli.terminal import say, show
from rlmc.errors import Refused
from rlmc.phrases import counted, headline

if TYPE_CHECKING:
    from rlmc.recording.format import Summary

_TITLE = 48


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    parser.add_argument("--last", type=int, metavar="N", help="list only the latest N")
    options.declare_cache(parser)
    parser.add_argument("--json", action="store_true", help="print as JSON")


def execute(args: argparse.Namespace) -> int:
    from rlmc import Usage
    from rlmc.api.stored import CacheFolder
    from rlmc.cli.output import show_json, show_table

    records = CacheFolder(args.cache).records
    if args.action == "clear":
        if args.last is not None:
            raise Refused("`rlmc runs clear` deletes every record, so it takes no --last.")
        cleared = records.clear()
        if args.json:
            show_json({"cleared": cleared})
        else:
            show(f"Cleared {counted(cleared, 'record')}.")
        return COMPLETE
    if args.last is not None and args.last < 1:
        raise Refused(f"--last takes a number of runs, 1 or more, not {args.last}.")
    summaries = list(islice(records.summaries(), args.last))[::-1]
    if args.json:
        show_json([_as_json(summary) for summary in summaries])
    elif summaries:
        show_table([_as_row(summary) for summary in summaries])
        total = sum((summary.usage for summary in summaries), Usage())
        say(f"rlmc: {counted(len(summaries), 'record')}: {total}")
    else:
        say(f"rlmc: No run is recorded in {records.path}.")
    return COMPLETE


def _as_json(summary: "Summary") -> dict[str, Any]:
    started = datetime.fromtimestamp(summary.started).astimezone()
    return {**asdict(summary), "started": started.isoformat(timespec="seconds")}


def _as_row(summary: "Summary") -> dict[str, Any]:
    from rlmc.report import wording

    shared = f" ({summary.runs:,} runs)" if summary.runs > 1 else ""
    return {
        "id": summary.id,
        "started": wording.moment(summary.started),
        "kind": summary.kind,
        "status": wording.state(summary),
        "requests": summary.usage.calls,
        "cost": wording.cost(summary),
        "time": wording.duration(summary.seconds),
        "title": headline(summary.title, _TITLE) + shared,
    }
