"""From the cost of a program as written down to the cost paid."""

from dataclasses import dataclass

from rlmc.models.usage import Usage
from rlmc.phrases import counted
from rlmc.recording.format import Record

_CAUSES = {
    "rewrites": ("Rewrites", "change", "to the plan"),
    "duplicates": ("Deduplication", "repeat", "not asked again"),
    "cache": ("Cache", "answer", "already known"),
    "unreached": ("Not reached", "item", "never sent"),
    "packing": ("Packing", "item", "sent"),
    "faults": ("Faults", "request", "with no reply"),
}


@dataclass(frozen=True)
class Bar:
    name: str
    about: str
    amount: str
    kind: str
    """total, saved, lost, nothing or paid."""
    left: float
    width: float
    """Percentages."""


def waterfall(record: Record) -> list[Bar]:
    """In dollars, or in tokens for a model with no price. Empty if no operator asked anything."""
    savings = {cause: record.savings[cause] for cause in _CAUSES if cause in record.savings}
    paid = record.summary.usage
    written = sum((saving.usage for saving in savings.values()), paid)
    if not (written.tokens > 0 and any(saving.items for saving in savings.values())):
        return []
    is_priced = written.usd > 0
    places = 2 if written.usd >= 10 else 4 if written.usd >= 0.01 else 6

    def size(usage: Usage) -> float:
        return usage.usd if is_priced else usage.tokens

    def bar(name: str, about: str, kind: str, low: float, high: float, sign: str = "") -> Bar:
        span = high - low
        amount = f"${span:,.{places}f}" if is_priced else counted(span, "token")
        return Bar(name, about, sign + amount, kind, low * scale, span * scale)

    level, scale = size(written), 100 / max(size(written), size(paid))
    bars = [bar("As written", counted(written.calls, "request"), "total", 0, level, "~")]
    for cause, saving in savings.items():
        name, noun, rest = _CAUSES[cause]
        if cause in ("unreached", "faults") and not saving.items:
            continue
        about = f"{counted(saving.items, noun)} {rest}" if saving.items else ""
        saved = round(size(saving.usage), 9)
        low, high = sorted((level, level - saved))
        sign = "−" if saved > 0 else "+" if saved else ""
        kind = "nothing" if not saved else "saved" if saved > 0 and cause != "unreached" else "lost"
        bars.append(bar(name, about, kind, low, high, sign))
        level -= saved
    return [*bars, bar("Paid", counted(paid.calls, "request"), "paid", 0, size(paid))]
