"""A cheap model that is trained during the run, on the main model's answers."""

import asyncio
import importlib
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rlmc.models.forms.base import Parts
from rlmc.runtime.cascades.rows import CascadeRows
from rlmc.runtime.cascades.scoring import Scores
from rlmc.runtime.embeddings import cached_embedding
from rlmc.runtime.ledger import Stop
from rlmc.runtime.session import Session
from rlmc.statistics.sequential import Goal, Labelled
from rlmc.statistics.thresholds import FEWEST_TO_LEARN, UNKNOWN, YES, Array

if TYPE_CHECKING:
    from rlmc.models.features import Matrix, Texts

# Memory and time are bounded by these, however large the input is.
_POOL_ROWS, _POOL_CHARACTERS = 50_000, 10_000_000
_ROW_CHARACTERS = 20_000
_EMBEDDED_TEXTS, _EMBEDDED_CHARACTERS = 20_000, 2_000_000


class LearnedScorer:
    name = "a classifier"

    def __init__(
        self, rows: CascadeRows, session: Session, goal: Goal, rng: np.random.Generator
    ) -> None:
        self.figures: dict[str, Any] = {"trained": 0, "features": None}
        self._rows, self._session, self._goal, self._rng = rows, session, goal, rng
        self._pool: list[Texts] = []
        self._may_embed = False

    async def score(self) -> Scores | str:
        rows = self._rows
        asked = np.flatnonzero(rows.keys)
        if (distinct := len(np.unique(rows.keys[asked]))) < FEWEST_TO_LEARN:
            return "would have too little to learn from in"
        await asyncio.to_thread(importlib.import_module, "rlmc.runtime.cascades.training")
        from rlmc.models.features import Words
        from rlmc.runtime.cascades.training import Pool, Training

        positions, counts = await asyncio.to_thread(self._draw_pool, asked, distinct)
        words = await asyncio.to_thread(Words, self._pool)
        pool = Pool(await asyncio.to_thread(words, self._pool), counts, len(asked) / counts.sum())
        training = Training(
            pool,
            self._goal,
            lambda at: rows.label(positions[at]),
            self._meanings,
            rows.main.form.rows,
        )
        try:
            classifier = await training.run()
        finally:
            self.figures["trained"] = len(rows.answered)
        rest = np.flatnonzero((rows.keys != 0) & ~rows.among(list(rows.answered)))
        if not (classifier and len(rest)):
            return "could not learn enough to decide any of"
        self.figures["features"] = "words and embeddings" if training.uses_meaning else "words"
        if len(positions) == distinct:
            order = np.argsort(keys := rows.keys[positions])
            places = order[np.searchsorted(keys, rows.keys[rest], sorter=order)]
            guesses = classifier.guess(training.features)[places]
            return Scores(rest, guesses.labels, guesses.sure, guesses.errors, self._known())
        self._pool = []
        found = await asyncio.to_thread(self._each_window, lambda t: classifier.guess(words(t)))
        wanted = np.searchsorted(asked, rest)
        labels, sure, errors = (
            np.concatenate([getattr(each, name) for each in found])[wanted]
            for name in ("labels", "sure", "errors")
        )
        return Scores(rest, labels, sure, errors, self._known())

    def _draw_pool(self, asked: Array, distinct: int) -> tuple[Array, Array]:
        """A position for each distinct row of a random sample, and how often each was drawn."""
        drawn = self._rng.permutation(asked)
        keys = self._rows.keys[drawn]
        firsts, characters = np.sort(np.unique(keys, return_index=True)[1]), 0
        for item in self._rows.items(drawn[firsts[:_POOL_ROWS]]):
            self._pool.append(texts := self._texts(item))
            if (characters := characters + sum(map(len, texts))) > _POOL_CHARACTERS:
                break
        end = firsts[size] if (size := len(self._pool)) < distinct else len(drawn)
        _, where, counts = np.unique(keys[:end], return_index=True, return_counts=True)
        unique = {text for texts in self._pool for text in texts}
        is_small = len(unique) <= _EMBEDDED_TEXTS and sum(map(len, unique)) <= _EMBEDDED_CHARACTERS
        self._may_embed = is_small and size == distinct
        return drawn[firsts[:size]], counts[np.argsort(where)]

    def _each_window(self, function: "Callable[[Sequence[Texts]], Any]") -> list[Any]:
        found = []
        for _, stored in self._rows.windows():
            if reason := self._session.gateway.halted:
                raise Stop(reason)
            if texts := [self._texts(item) for _, item in stored if item]:
                found.append(function(texts))
        return found

    async def _meanings(self, at: Array) -> "Matrix | None":
        from rlmc.models.features import of_sides
        from rlmc.store.embedder import Unavailable

        if not self._may_embed:
            return None
        try:
            embed = await cached_embedding(self._session)
        except Unavailable as error:
            self._session.gateway.note(f"The classifier has only words to learn from. {error}")
            self._may_embed = False
            return None
        sides = zip(*(self._pool[row] for row in at), strict=True)
        return await asyncio.to_thread(lambda: of_sides([embed(texts) for texts in sides]))

    def _known(self) -> Labelled:
        answered = self._rows.answered
        right = [key for key, code in answered.items() if code != UNKNOWN]
        yeses = [key for key, code in answered.items() if code == YES]
        return Labelled(int(self._rows.among(right).sum()), int(self._rows.among(yeses).sum()))

    def _texts(self, item: Parts) -> "Texts":
        parts = sorted(item) if self._rows.symmetric else item
        return tuple(_ends(_unquoted(json.loads(part))) for part in parts)


def _unquoted(value: Any) -> str:
    """A row's values without JSON's quotes and escapes, each after its column's name."""
    if isinstance(value, dict):
        return "\n".join(f"{name} {_unquoted(each)}" for name, each in value.items())
    return "\n".join(map(_unquoted, value)) if isinstance(value, list) else str(value)


def _ends(text: str) -> str:
    half = _ROW_CHARACTERS // 2
    return text if len(text) <= _ROW_CHARACTERS else f"{text[:half]} {text[-half:]}"
