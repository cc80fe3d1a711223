"""rlmc cache [clear]"""

import argparse
import re
import time

from rlmc.cli import options
from rlmc.cli.main import COMPLETE
from rlmc.cli.terminal import show
from rlmc.errors import Refused
from rlmc.phrases import counted

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    parser.add_argument("--model", metavar="NAME", help="clear only this model's answers")
    parser.add_argument("--older-than", metavar="AGE", help="and only those older: 12h, 30d, 2w")
    options.declare_cache(parser)
    parser.add_argument("--json", action="store_true", help="print as JSON")


def execute(args: argparse.Namespace) -> int:
    from rlmc.api.stored import CacheFolder
    from rlmc.cli.output import show_json, show_table

    if args.action == "show" and (args.model or args.older_than):
        raise Refused("--model and --older-than say what to delete. Use `rlmc cache clear`.")
    folder, is_clearing = CacheFolder(args.cache), args.action == "clear"
    cleared = folder.clear_answers(args.model, _cutoff(args.older_than)) if is_clearing else 0
    models, file, size = folder.answers_by_model(), folder.answers_file, folder.answers_size()
    if args.json:
        show_json({"file": str(file), "bytes": size, "cleared": cleared, "models": models})
        return COMPLETE
    if is_clearing:
        show(f"Cleared {counted(cleared, 'answer')}.")
    show(f"{file}: {size / 1e6:,.1f} MB")
    if models:
        show_table(models)
    return COMPLETE


def _cutoff(age: str | None) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", "0s" if age is None else age)):
        raise Refused(f"--older-than takes an age such as 90m, 12h, 30d or 2w, not {age!r}.")
    return time.time() - float(match[1]) * _SECONDS[match[2]]
