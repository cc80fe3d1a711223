"""What one operator did."""

from dataclasses import dataclass, field

from rlmc.models.usage import Usage


@dataclass
class Stats:
    rows: int = 0
    """The rows that it passed on."""
    asked: int = 0
    """The rows, pairs or reduce steps that needed an answer."""
    cached: int = 0
    """Of those, answered by the cache, which holds this run's earlier answers too."""
    duplicates: int = 0
    """Of those, answered by a request that was already on its way."""
    settled: int = 0
    """Of those, sent to the model and then answered or failed."""
    corrected: int = 0
    """The rows or pairs whose answer came from the run's corrections, in whole or in part."""
    usage: Usage = field(default_factory=Usage)
    started: float | None = None
    ended: float | None = None

    @property
    def seconds(self) -> float:
        return self.ended - self.started if self.started and self.ended else 0.0
