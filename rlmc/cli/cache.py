"""rlmc cache [clear]"""

import argparse
import re
import time
from contextlib import closing
from datetime import date

from rlmc.cli import options
from rlmc.cli.main import COMPLETE
from rlmc.cli.terminal import show
from rlmc.errors import Refused

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    parser.add_argument("--model", metavar="NAME", help="clear only this model's answers")
    parser.add_argument("--older-than", metavar="AGE", help="and only those older: 12h, 30d, 2w")
    options.declare_cache(parser)
    parser.add_argument("--json", action="store_true", help="print as JSON")


def execute(args: argparse.Namespace) -> int:
    from rlmc.cli.output import show_json, show_table
    from rlmc.home import cache_folder
    from rlmc.phrases import counted
    from rlmc.runtime.cache import FILE, Cache

    if args.action == "show" and (args.model or args.older_than):
        raise Refused("--model and --older-than say what to delete. Use `rlmc cache clear`.")
    folder = cache_folder(args.cache)
    with closing(Cache(folder if (folder / FILE).exists() else None)) as cache:
        cleared = cache.clear(args.model, _cutoff(args.older_than)) if args.action == "clear" else 0
        models = [
            {"model": h.model, "answers": h.answers, "newest": date.fromtimestamp(h.newest)}
            for h in cache.holdings()
        ]
    if args.action == "clear" and not models:
        from rlmc.root.cached_queries import forget_all
        from rlmc.sources import ocr_cache

        forget_all(folder)
        ocr_cache.forget_all(folder)
    size = sum(file.stat().st_size for file in folder.glob(f"{FILE}*"))
    if args.json:
        show_json({"file": str(folder / FILE), "bytes": size, "cleared": cleared, "models": models})
        return COMPLETE
    if args.action == "clear":
        show(f"Cleared {counted(cleared, 'answer')}.")
    show(f"{folder / FILE}: {size / 1e6:,.1f} MB")
    if models:
        show_table(models)
    return COMPLETE


def _cutoff(age: str | None) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", "0s" if age is None else age)):
        raise Refused(f"--older-than takes an age such as 90m, 12h, 30d or 2w, not {age!r}.")
    return time.time() - float(match[1]) * _SECONDS[match[2]]
