"""Figures and states in words, for the page and for the list of runs."""

from datetime import datetime

from rlmc.phrases import dollars
from rlmc.recording.format import Summary


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.0005 else "<1 ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def moment(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp):%Y-%m-%d %H:%M}"


def cost(summary: Summary) -> str:
    if summary.priced or not summary.usage.calls:
        return dollars(summary.usage.usd)
    return f"over {dollars(summary.usage.usd)}" if summary.usage.usd else "unknown"


def state(summary: Summary) -> str:
    is_stopped = summary.stopped and summary.status == "incomplete"
    return f"stopped: {summary.stopped}" if is_stopped else summary.status
