"""rlmc tune PROGRAM LABELLED_FILE"""

import argparse
import logging
import os
import re
from pathlib import Path
from typing import Any

from rlmc.cli import options
from rlmc.cli.eval import declare_labelled, present, read_labelled
from rlmc.cli.terminal import say
from rlmc.errors import Refused


def declare(parser: argparse.ArgumentParser) -> None:
    declare_labelled(parser)
    add = parser.add_argument_group("tuning").add_argument
    about = (
        "search (the default), bootstrap or random-search; or mipro, gepa, simba or copro, for "
        "which --model prompt=NAME, or else the run's model, writes instructions"
    )
    add("--optimizer", default="search", metavar="NAME", help=about)
    about = "an instruction to try; give as many as you like"
    add("--instruction", action="append", default=[], metavar="[OPERATOR=]TEXT", help=about)
    about = "the share of the rows that is kept for the report (0.3)"
    add("--holdout", type=float, default=0.3, metavar="SHARE", help=about)
    add("--out", metavar="FILE", help="for the tuned prompts (PROGRAM.tuned.json)")
    options.declare(parser, "tune")


def execute(args: argparse.Namespace) -> int:
    from rlmc.tuning.tuning import tune

    given, out = read_labelled(args), _place(args)
    logging.getLogger("rlmc.tuning").setLevel(logging.INFO)
    result = tune(
        **given,
        optimizer=args.optimizer,
        instructions=_instructions(args.instruction),
        prompt_model="prompt" if "prompt" in given["models"] else None,
        holdout=args.holdout,
    )
    if result.changes:
        result.program.save(out)
    data = {name: value for name, value in vars(result).items() if name != "program"}
    status = present(result, {**data, "out": str(out) if result.changes else None}, args.json)
    if result.changes:
        say(f"rlmc: Wrote {out}. Use it with --tuned {out}")
    return status


def _instructions(texts: list[str]) -> Any:
    named = [re.fullmatch(r"(\w+)=(.*)", text, re.DOTALL) for text in texts]
    if not any(named):
        return texts
    if not all(named):
        raise Refused("Write every instruction as OPERATOR=TEXT, or none.")
    found: dict[str, list[str]] = {}
    for match in filter(None, named):
        found.setdefault(match[1], []).append(match[2])
    return found


def _place(args: argparse.Namespace) -> Path:
    """Checked now, so that nothing is spent on a result that cannot be kept."""
    from rlmc.tuning import tuned

    stem = re.sub(r"\.py(:|$)", r"\1", Path(args.program).name).replace(":", ".")
    out = Path(args.out or f"{stem}.tuned.json")
    if out.suffix.lower() != ".json":
        raise Refused(f"--out names a .json file, not {out}.")
    if not (out.parent.is_dir() and os.access(out.parent, os.W_OK)):
        raise Refused(f"{out} cannot be written: {out.parent} is no folder that you can write to.")
    if out.exists():
        try:
            tuned.read(out)
        except Refused as refusal:
            raise Refused(f"{refusal} It will not be replaced: give another --out.") from None
    return out
