"""What `pack="auto"` has found. It is kept in the cache, beside the answers that it rests on."""

import json
from dataclasses import asdict

from rlmc.models.forms import Form
from rlmc.phrases import counted
from rlmc.planner.forecasts import percent
from rlmc.planner.pack_sizes import Agreement, PackFinding
from rlmc.runtime.cache import Cache, key_of
from rlmc.statistics.tails import greatest_mean, least_mean

VERSION = 1
_KEY = key_of([f"pack sizes, format {VERSION}"])  # another format's are not seen, and stay


def findings_of(cache: Cache, form: Form) -> list[PackFinding]:
    """Oldest first. One that cannot be read is found again, from the cached answers."""
    try:
        return [
            PackFinding(
                int(each["size"]), [Agreement(**a) for a in each["agreements"]], each["tokens"]
            )
            for each in json.loads(cache.get(_digest(form), [_KEY]).get(_KEY, "[]"))
        ]
    except (ValueError, KeyError, TypeError):
        return []


def keep(cache: Cache, form: Form, finding: PackFinding) -> None:
    text = json.dumps([asdict(each) for each in (*findings_of(cache, form), finding)])
    cache.put(_digest(form), form.endpoint.name, [(_KEY, text)])


def _digest(form: Form) -> str:
    return f"findings {form.digest}"


def report(form: Form, finding: PackFinding, confidence: float) -> str:
    risk, shape = (1 - confidence) / 2, form.task.shape

    def figures(each: Agreement) -> str:
        ends = (end(each.agreed, each.compared, risk, True) for end in (least_mean, greatest_mean))
        interval = " to ".join(f"{end:.0%}" for end in ends)
        said = f"{each.agreed / max(1, each.compared):.0%} ({interval}) in packs of {each.size}"
        return f"{said}, {each.verdict}" if each.verdict else said

    chosen = f"packs of {finding.size}" if finding.size > 1 else f"one {shape} a request"
    sample = counted(max(each.compared for each in finding.agreements), shape)
    said = (
        f'pack="auto" chose {chosen} for {form.task.name}. On {sample}, agreement with answers '
        f"given alone, with its {percent(confidence)} interval, was: "
        f"{'; '.join(map(figures, finding.agreements))}."
    )
    if finding.found_harm:
        return f"{said} Answers that were cached from larger packs are not used."
    if any(each.agreed < each.compared for each in finding.agreements):
        return f"{said} Small packs did no better than chance would explain."
    return said


def caution(form: Form, finding: PackFinding) -> str:
    """For a run that does not check, of a task for which a check has found harm."""
    risk = (
        f"This run's packs hold up to {form.rows}, and it reuses their cached answers"
        if form.rows > finding.size
        else "This run reuses any answers that were cached from such packs"
    )
    return (
        f"An earlier check found that packs of more than {counted(finding.size, 'row')} harm the "
        f'answers of {form.task.name}. {risk}. With pack="auto" it would not.'
    )
