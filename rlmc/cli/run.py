"""rlmc run PROGRAM INPUT..."""

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING

from rlmc.cli import ask, inputs, options, programs, sampling
from rlmc.cli.terminal import say
from rlmc.errors import Refused

if TYPE_CHECKING:
    from rlmc.api.job import Job
    from rlmc.api.result import Result
    from rlmc.runtime.executor import Sink


def declare(parser: argparse.ArgumentParser) -> None:
    programs.declare(parser)
    inputs.declare(parser)
    options.declare(parser)
    sampling.declare(parser)
    parser.add_argument("--out", metavar="FILE", help="write the rows as JSONL, CSV or Parquet")
    about = "afterwards, show what each operator did"
    parser.add_argument("--stats", action="store_true", help=about)
    ask.declare_limits(parser, "limits on a .rlm program")


def execute(args: argparse.Namespace) -> int:
    from rlmc.api.running import admitted
    from rlmc.cli.output import present
    from rlmc.runtime.session import Session

    if args.program.lower().endswith(".rlm"):
        if sampling.read(args):
            raise Refused("A .rlm program takes no --within, --confidence, --sample or --seed.")
        return ask.execute_saved(args)
    if ask.read_limits(args):
        raise Refused(
            "--max-depth and the like limit a .rlm program. Use --max-calls or --max-usd."
        )
    session = Session(**options.read(args) | sampling.read(args))
    job = admitted(programs.load(args), inputs.read(args), programs.parameters(args), session)
    result = _write(job, args.out) if args.out else _run(job)
    if args.stats:
        say(result.plan)
    return present(result, args.json)


def _run(job: "Job", sink: "Sink | None" = None) -> "Result":
    from rlmc.api.driving import wait
    from rlmc.api.result import Interrupted
    from rlmc.cli.progress import progress

    try:
        with progress(job):
            return wait(job.session, lambda: job.execute(sink))
    except Interrupted as interrupted:
        return interrupted.result


def _write(job: "Job", file: str) -> "Result":
    from rlmc.phrases import counted
    from rlmc.sources.writers import open_writer

    if list(outputs := job.plan.dag.outputs) != [""]:
        raise Refused(f"--out writes one table, but there are: {', '.join(outputs)}. Use --json.")
    with open_writer(file, job.plan.catalog.columns(outputs[""])) as writer:

        async def sink(_: str, rows: list[dict[str, object]]) -> None:
            writer.write(rows)

        result = _run(job, sink)
        if not result.complete:  # a file under the name that was asked for is always whole
            writer.path = writer.path.with_stem(f"{writer.path.stem}.partial")
    count = job.run.stats[outputs[""]].rows
    say(f"rlmc: Wrote {counted(count, 'row')} to {writer.path}")
    return replace(
        result, details={**result.details, "out": {"file": str(writer.path), "rows": count}}
    )
