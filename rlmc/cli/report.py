"""rlmc report [RUN] --out FILE.html"""

import argparse
from pathlib import Path

from rlmc.cli import options
from rlmc.cli.main import COMPLETE
from rlmc.cli.terminal import say
from rlmc.errors import Refused
from rlmc.phrases import headline
from rlmc.temporary import atomic_write


def declare(parser: argparse.ArgumentParser) -> None:
    about = "an id from `rlmc runs`, or its start (default: the latest run)"
    parser.add_argument("run", nargs="?", metavar="RUN", help=about)
    about = "where to write the page, or - for stdout (default: rlmc-ID.html)"
    parser.add_argument("--out", metavar="FILE.html", help=about)
    options.declare_cache(parser)


def execute(args: argparse.Namespace) -> int:
    from rlmc.api.stored import CacheFolder
    from rlmc.report.page import page

    record = CacheFolder(args.cache).records.read(args.run)
    html, summary = page(record), record.summary
    if args.out == "-":
        print(html)
        return COMPLETE
    path = Path(args.out or f"rlmc-{summary.id}.html").expanduser()
    if path.suffix.lower() not in (".html", ".htm"):  # a slip must not overwrite someone's data
        raise Refused(f"A report is an HTML page, so --out ends in .html, unlike {path}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(html.encode())
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}.") from None
    say(f"rlmc: Wrote {summary.kind} {summary.id} ({headline(summary.title, 60)}) to {path}")
    return COMPLETE
