"""The limits on a root model's work, besides its budget."""

from dataclasses import dataclass

from rlmc.errors import Refused
from rlmc.lang.query import count_of


@dataclass(frozen=True)
class Limits:
    max_iterations: int = 20
    """Turns, for the root and for each child."""
    max_depth: int = 2
    """Each child is one deeper than its parent. At this depth, code can ask no model."""
    max_subcalls: int | None = None
    """Requests in the whole tree, other than the root's own turns."""
    max_subcall_chars: int | None = None
    """The size of one `rlm` call: its prompt and its context."""
    turn_seconds: float = 10
    """Computing in one turn. Waiting for a model or a tool does not count.

    The sandbox's own setup runs under the same limit, so it cannot be tiny."""

    def __post_init__(self) -> None:
        count_of("max_iterations", self.max_iterations)
        count_of("max_depth", self.max_depth, least=0)
        if self.max_subcalls is not None:
            count_of("max_subcalls", self.max_subcalls, least=0)
        if self.max_subcall_chars is not None:
            count_of("max_subcall_chars", self.max_subcall_chars)
        if not (isinstance(self.turn_seconds, int | float) and 0.1 <= self.turn_seconds <= 86_400):
            raise Refused(f"turn_seconds is from 0.1 to a day, not {self.turn_seconds!r}.")
