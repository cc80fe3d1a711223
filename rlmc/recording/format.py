"""What a record holds. Adding a field with a default needs no new version."""

from dataclasses import dataclass, field
from typing import Any

from rlmc.models.usage import Usage
from rlmc.runtime.timeline import Attempt, Timeline

VERSION = 1
CAUSES = ("rewrites", "duplicates", "cache", "unreached", "packing", "faults")
MOST_FAILURES, MOST_NOTES, MOST_EVIDENCE = 50, 30, 100


@dataclass
class Summary:
    """All that a list of runs needs."""

    id: str
    kind: str
    title: str
    started: float
    seconds: float = 0
    status: str = "complete"
    """Or incomplete, failed, interrupted or unfinished."""
    stopped: str | None = None
    usage: Usage = field(default_factory=Usage)
    models: list[str] = field(default_factory=list)
    priced: bool = True
    """False if the dollars leave out a model whose price is not known."""
    runs: int = 1
    """More if the record is shared, as by an optimizer's runs."""


@dataclass
class Exchange:
    attempt: Attempt
    messages: list[tuple[str, str]]
    """Roles and texts. The embedded model's plain prompts have the role "prompt"."""
    schema: str | None
    reply: str
    """Or the fault."""


@dataclass
class Step:
    label: str
    place: str
    inputs: list[int]
    asks: bool
    rows: int
    usage: Usage
    seconds: float


@dataclass
class Evidence:
    output: str
    row: int
    """Its row's place in that output, from 1."""
    name: str
    value: str
    passage: tuple[str, str, str]
    """What comes before the quote, the quote, and what comes after it."""
    citation: str


@dataclass
class RecordedQuery:
    steps: list[Step]
    """Inputs come before the steps that read them."""
    outputs: dict[str, int]
    rewrites: list[str]
    rows: dict[str, list[dict[str, Any]]]
    """The first few of each output."""
    times: int = 1
    evidence: list[Evidence] = field(default_factory=list)


@dataclass
class Saving:
    items: int = 0
    usage: Usage = field(default_factory=Usage)

    def __add__(self, other: "Saving") -> "Saving":
        return Saving(self.items + other.items, self.usage + other.usage)


@dataclass
class FailedRow:
    row: dict[str, Any]
    operator: str
    error: str


@dataclass
class Record:
    summary: Summary
    caps: dict[str, float] = field(default_factory=dict)
    error: str = ""
    notes: list[str] = field(default_factory=list)
    approximations: list[str] = field(default_factory=list)
    queries: list[RecordedQuery] = field(default_factory=list)
    queries_left_out: int = 0
    savings: dict[str, Saving] = field(default_factory=dict)
    """By cause. A loss is a negative saving."""
    timeline: Timeline = field(default_factory=Timeline)
    exchanges: list[Exchange] = field(default_factory=list)
    failures: list[FailedRow] = field(default_factory=list)
    failed: int = 0
    corrected: int = 0
    details: dict[str, Any] = field(default_factory=dict)
    """A result's `details`, or what a shared record's owner put there."""
