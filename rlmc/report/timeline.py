"""Requests as bars along the run's time, in a band for each operator."""

import math
from dataclasses import dataclass

from rlmc.report.wording import duration
from rlmc.runtime.timeline import Attempt, Timeline

_MOST_BANDS = 12
_BAND, _THICKEST = 72, 12  # pixels


@dataclass(frozen=True)
class RequestMark:
    attempt: Attempt
    left: float
    width: float
    """Percentages."""
    track: int


@dataclass(frozen=True)
class Band:
    operator: str
    marks: list[RequestMark]
    tracks: int

    @property
    def pitch(self) -> float:
        return min(_THICKEST, _BAND / self.tracks)


@dataclass(frozen=True)
class Chart:
    bands: list[Band]
    ticks: list[tuple[float, str]]


def chart(timeline: Timeline) -> Chart | None:
    """Time runs from the first request, as loading a model can take longer than the rest."""
    attempts = sorted([*timeline.others, *timeline.faults], key=lambda attempt: attempt.start)
    if not attempts:
        return None
    origin = attempts[0].start
    span = max(0.005, *(attempt.start + attempt.seconds - origin for attempt in attempts))
    groups: dict[str, list[Attempt]] = {}
    for attempt in attempts:
        has_band = attempt.operator in groups or len(groups) < _MOST_BANDS
        groups.setdefault(attempt.operator if has_band else "(others)", []).append(attempt)
    return Chart([_band(name, group, origin, span) for name, group in groups.items()], _ticks(span))


def _band(operator: str, attempts: list[Attempt], origin: float, span: float) -> Band:
    """Each request takes the first free track, so a band is as deep as its concurrency."""
    ends: list[float] = []
    marks = []
    for attempt in attempts:
        track = next((at for at, end in enumerate(ends) if end <= attempt.start), len(ends))
        ends[track : track + 1] = [attempt.start + attempt.seconds]
        left, width = 100 * (attempt.start - origin) / span, 100 * attempt.seconds / span
        marks.append(RequestMark(attempt, min(left, 99.7), max(0.3, width - 0.2), track))
    return Band(operator, marks, len(ends))


def _ticks(span: float) -> list[tuple[float, str]]:
    unit = 3600 if span > 18_000 else 60 if span > 300 else 1
    power = 10 ** math.floor(math.log10(span / unit / 6))
    step = unit * next(n * power for n in (1, 2, 5, 10) if span / unit <= 6 * n * power * 1.001)
    times = [n * step for n in range(int(0.95 * span / step) + 1)]
    return [(100 * time / span, duration(time) if time else "0") for time in times]
