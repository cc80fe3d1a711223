"""When each attempt at a request ran, and how it ended. Run records store these classes."""

from dataclasses import dataclass, field

from rlmc.models.usage import Usage

ANSWERED = "answered"
_MOST_ATTEMPTS, _MOST_FAULTS = 1000, 200


@dataclass(frozen=True, slots=True)
class Attempt:
    operator: str
    outcome: str
    start: float
    seconds: float
    usage: Usage


@dataclass
class Timeline:
    """The first faults, and an even sample of the other attempts."""

    faults: list[Attempt] = field(default_factory=list)
    others: list[Attempt] = field(default_factory=list)
    one_in: int = 1
    passed: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)
    """These count every attempt."""

    def add(self, attempt: Attempt) -> None:
        self.outcomes[attempt.outcome] = self.outcomes.get(attempt.outcome, 0) + 1
        if attempt.outcome != ANSWERED and len(self.faults) < _MOST_FAULTS:
            self.faults.append(attempt)
            return
        if self.passed % self.one_in == 0:
            self.others.append(attempt)
        self.passed += 1
        if len(self.others) > _MOST_ATTEMPTS:
            self.others, self.one_in = self.others[::2], 2 * self.one_in
