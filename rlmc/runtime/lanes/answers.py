"""All that a session knows of one task's answers: cached, on their way, or failed."""

import json
from collections.abc import Iterable, Sequence

from rlmc.ir.rows import Row
from rlmc.ir.values import encode
from rlmc.models.forms import Form
from rlmc.models.forms.base import Parts, unordered
from rlmc.runtime.cache import Cache, key_of
from rlmc.runtime.ledger import OverBudget, Stop
from rlmc.runtime.outcomes import Question

_SHORT = 64  # answers this short are labels, which repeat, so each is validated only once


def keys_of(items: Iterable[Parts], symmetric: bool) -> list[bytes]:
    """Their keys in the cache. If `symmetric`, both orders of a pair have the same one."""
    return list(map(key_of, map(unordered, items) if symmetric else items))


class Answers:
    def __init__(self, form: Form, cache: Cache, questions: dict[bytes, Question]) -> None:
        self._form, self._cache = form, cache
        self.questions = questions
        """Those on their way, and those that failed, which a duplicate must not ask again."""
        self._valid: dict[str, Row] = {}

    def recall(self, items: Sequence[Parts], symmetric: bool) -> list[Row | None]:
        """What the cache already has for each item."""
        keys = keys_of(items, symmetric)
        return list(map(self.cached(keys).get, keys))

    def cached(self, keys: Sequence[bytes]) -> dict[bytes, Row]:
        found = {}
        for key, text in self._cache.get(self._form.digest, keys).items():
            try:
                found[key] = self._valid.get(text) or self._validate(text)
            except (ValueError, KeyError, TypeError):
                continue  # a validator has changed since, or the file was damaged
            except OverBudget:
                continue  # a validator asks a model, so the row stops when it is asked again
        return found

    def accept(self, answers: Sequence[tuple[Question, Row]]) -> dict[Question, str]:
        """Store and settle the good answers. Returns why each of the others was turned down.

        Raises Stop if a validator asks a model, and the budget does not allow that.
        """
        valid, complaints, cap = [], {}, None
        distinct = {id(answer): answer for _, answer in answers}  # a form reads each label once
        texts = {key: encode(answer) for key, answer in distinct.items()}
        for question, answer in answers:
            text = texts[id(answer)]
            try:
                row = self._valid.get(text) or self._validate(text)
                self._form.verify(question, row)
                valid.append((question, text, row))
            except ValueError as error:
                complaints[question] = f"{text:.120} is invalid: {error!s:.400}"
            except OverBudget as error:
                cap = error.cap
                break
        if valid:
            form = self._form
            self._cache.put(form.digest, form.endpoint.name, [(q.key, t) for q, t, _ in valid])
        for question, _, row in valid:
            self.questions.pop(question.key, None)
            question.settle(row)
        if cap:
            raise Stop(cap)
        return complaints

    def _validate(self, text: str) -> Row:
        row = self._form.validate(json.loads(text))
        shareable = all(isinstance(value, str | int | float) for value in row.values())
        if shareable and len(text) <= _SHORT and len(self._valid) < 4096:
            self._valid[text] = row
        return row
