"""What a cascade needs of a cheap model."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from rlmc.statistics.sequential import Labelled
from rlmc.statistics.thresholds import Array


@dataclass(frozen=True)
class Scores:
    """A label, and how sure of it the cheap model is, for rows that it was not trained on."""

    positions: Array
    labels: Array
    sure: Array
    errors: Array | None = None
    """Each label's chance of being wrong, if the model can forecast it. A test can then be sized
    to the model, and stop early."""
    known: Labelled = field(default_factory=Labelled)


class Scorer(Protocol):
    name: str
    figures: dict[str, Any]
    """What it adds to the cascade's entry in `approximations`."""

    async def score(self) -> Scores | str:
        """Or else why not, as in "NAME could score none of the rows". Raises Stop."""
