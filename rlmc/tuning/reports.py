"""The reports of `tune` and `evaluate`, as plain text."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rlmc.ir.values import encode
from rlmc.phrases import clipped, counted, dollars
from rlmc.runtime.accounts import CAPS
from rlmc.tuning.metrics import Score

if TYPE_CHECKING:
    from rlmc.tuning.evaluation import Evaluation, Mistake, Trial
    from rlmc.tuning.tuning import Change, Tuning

_MISTAKES_SHOWN = 10
_OTHER_STOPS = {"interrupt": "an interrupt", "optimizer": "an error in the optimizer"}
_COSTS = "per 1,000 rows"


def stopped_by(reason: str | None) -> str:
    if reason in CAPS:
        return f"it was stopped by the cap on {CAPS[reason]}, which --max-{reason} raises"
    return f"it was stopped by {_OTHER_STOPS.get(reason or '', f'the {reason}')}"


def tuning(result: "Tuning") -> str:
    parts = [f"Cut short: {stopped_by(result.stopped)}."] if result.stopped else []
    parts += result.notes[-1:] if result.stopped == "optimizer" else []
    if result.before:
        after = "after" if result.changes else "best candidate"
        scores = {"before": result.before, **({after: result.after} if result.after else {})}
        head = [counted(result.before.rows, "held-out row"), *_head(result.before)]
        parts.append(_table([head, *([name, *_cells(s)] for name, s in scores.items())]))
    parts += [_verdict(result), *map(_change, result.changes)]
    tried = f"{result.optimizer} tried {counted(result.candidates, 'candidate')}"
    return "\n\n".join([*parts, f"{tried}. In all: {result.usage}"])


def _verdict(result: "Tuning") -> str:
    if not result.changes and result.after:
        return (
            "The best candidate did not beat the original on these rows, so the original is kept."
        )
    if not (result.changes or result.candidates or result.stopped):
        return "Nothing beat the original, as no other prompt was found worth trying. It is kept."
    if not result.changes:
        when = " until then" if result.stopped else ""
        return f"Nothing beat the original{when}, so it is kept."
    if not (result.before and result.after and result.gain):
        return "These prompts were the best so far. They were not checked on the held-out rows."
    gain, (low, high) = result.after.value - result.before.value, result.gain
    doubt = " That could be chance: more labelled rows would tell." if low <= 0 else ""
    return f"The gain is {gain:+.3f} (95% interval {low:+.3f} to {high:+.3f}).{doubt}"


def _change(change: "Change") -> str:
    lines = []
    if change.after != change.before:
        lines += [textwrap.indent(change.before, "- "), textwrap.indent(change.after, "+ ")]
    lines += [f"+ demo {clipped(encode(demo), 200)}" for demo in change.demos]
    return "\n".join([change.operator, *(lines or ["- its demos"])])


def evaluation(result: "Evaluation") -> str:
    parts = [f"Cut short: {stopped_by(result.stopped)}."] if result.stopped else []
    if result.trials:
        first = result.trials[0]
        rows = [[t.model, str(t.pack or "usual"), *_cells(t.score)] for t in result.trials]
        table = [[counted(first.score.rows, "row"), "pack", *_head(first.score)], *rows]
        if not any(trial.pack for trial in result.trials):
            table = [[row[0], *row[2:]] for row in table]
        parts.append(_table(table))
        parts += [
            f"Use pack={pack} with {model}: the largest that lost no {first.score.metric} here."
            for model, pack in result.recommended.items()
        ]
        if len(result.trials) > 1 and first.mistakes:
            parts.append("The details are for the first line.")
        parts += _details(first)
    return "\n\n".join([*parts, f"In all: {result.usage}"])


def _details(trial: "Trial") -> list[str]:
    parts = [_confusion(name, table) for name, table in trial.confusion.items()]
    if shown := trial.mistakes[:_MISTAKES_SHOWN]:
        title = f"Mistakes, worst first ({len(shown)} of {len(trial.mistakes):,})"
        parts.append("\n".join([title, *map(_mistake, shown)]))
    return parts


def _confusion(name: str, table: Mapping[str, Mapping[str, int]]) -> str:
    head = [f"{name}: label \\ answer", *next(iter(table.values()))]
    rows = [[label, *(f"{n:,}" for n in counts.values())] for label, counts in table.items()]
    return _table([head, *rows])


def _mistake(mistake: "Mistake") -> str:
    answer = f"failed ({mistake.error})" if mistake.error else f"answered {_shown(mistake.answer)}"
    values = list(mistake.inputs.values())
    inputs = clipped(encode(values[0] if len(values) == 1 else mistake.inputs), 160)
    label = _shown(mistake.label)
    return f"  row {mistake.row}: {mistake.output} labelled {label}, {answer}: {inputs}"


def _shown(value: object) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else clipped(encode(value), 60)


def _head(score: Score) -> list[str]:
    return [score.metric, "95% interval", "failed", f"tokens {_COSTS}", f"cost {_COSTS}"]


def _cells(score: Score) -> list[str]:
    cost, interval = score.per_1000_rows, f"{score.low:.3f} to {score.high:.3f}"
    figures = [f"{score.failed:,}", f"{cost.tokens:,}", dollars(cost.usd)]
    return [f"{score.value:.3f}", interval, *figures]


def _table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells
    )
