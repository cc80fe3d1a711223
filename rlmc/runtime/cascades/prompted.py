"""A cheap model that is asked the question, and gives the probability of its answer."""

from array import array
from typing import Any

import numpy as np

from rlmc.models.forms.base import Parts
from rlmc.models.forms.scores import SURE, no_probabilities
from rlmc.runtime.cascades.rows import CascadeRows
from rlmc.runtime.cascades.scoring import Scores
from rlmc.runtime.lanes.lane import Lane
from rlmc.runtime.ledger import Stop
from rlmc.runtime.outcomes import Outcome, Stopped, Unanswered


class PromptedScorer:
    def __init__(self, rows: CascadeRows, lane: Lane) -> None:
        self.name, self.figures = lane.form.endpoint.name, dict[str, Any]()
        self._rows, self._lane = rows, lane

    async def score(self) -> Scores | str:
        positions, labels, sure = array("q"), array("q"), array("d")
        for start, stored in self._rows.windows():
            items = {at: item for at, (_, item) in enumerate(stored, start) if item}
            outcomes = await self._ask(list(items.values()), probe=not positions)
            for at, outcome in zip(items, outcomes, strict=True):
                if isinstance(outcome, Stopped):
                    raise Stop(outcome.reason)
                if not isinstance(outcome, Unanswered):
                    positions.append(at)
                    labels.append(self._rows.code(outcome))
                    sure.append(outcome[SURE])
        if not positions:
            return "could score none of"
        return Scores(np.array(positions), np.array(labels), np.array(sure))

    async def _ask(self, items: list[Parts], probe: bool) -> list[Outcome]:
        """One row goes first, to find out for next to nothing whether probabilities come back."""
        first = await self._lane.ask(items[:1]) if probe else []
        for outcome in first:
            if isinstance(outcome, Unanswered) and "logprob" in outcome.error.lower():
                raise no_probabilities(self._lane.form.endpoint, outcome.error)
        return first + await self._lane.ask(items[len(first) :])
