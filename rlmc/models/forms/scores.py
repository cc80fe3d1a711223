"""A closed-set answer together with the probability that the model gives it."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Output, Task
from rlmc.ir.types import type_name
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Reply, Request, Token
from rlmc.models.forms.base import Complaints, Form, Item, Parts, payload, sides
from rlmc.models.forms.chat import lines
from rlmc.models.forms.embedded import EmbeddedForm
from rlmc.models.forms.rows import LineForm, fits_a_line, options_of
from rlmc.models.replies import QUOTES, Reading, folded, without_full_stop

SURE = "\0sure"
"""The key of the probability in a scored answer. No output can have this name."""

_LINE = re.compile(r"^[-* ]*([0-9]{1,9})\W+?([^\s:.)*].*)$", re.MULTILINE)


def no_probabilities(endpoint: Endpoint, evidence: str) -> Refused:
    return Refused(
        f"{endpoint.name} gives no log-probabilities, so a cascade cannot tell when it is sure. "
        f"{evidence} Name a model that has them, or the embedded one: cheap='local/google/"
        "flan-t5-base'. Or leave out cheap, and a classifier is trained during the run."
    )


def no_choice(output: Output) -> Refused:
    return Refused(
        f"A cascade needs a choice among short labels, not {output.name}="
        f"{type_name(output.type)}. Use bool, Literal[...], an enum or rlmc.Labels([...])."
    )


class _Scored(Form):
    def __init__(self, task: Task, endpoint: Endpoint) -> None:
        [output] = task.outputs
        if not (options_of(output) and fits_a_line(task)):
            raise no_choice(output)
        if not getattr(endpoint.engine, "may_give_logprobs", True):
            raise no_probabilities(endpoint, "Its provider has none to give.")
        super().__init__(task, endpoint)

    @cached_property
    def digest(self) -> str:
        return f"{super().digest} scored"

    def validate(self, answer: Row) -> Row:
        return super().validate(answer) | {SURE: float(answer[SURE])}


class EmbeddedScores(_Scored, EmbeddedForm):
    def read(self, pack: Sequence[Item], reply: Reply) -> Reading[Row]:
        return {
            position: answer | {SURE: _largest_share(reply.weights[position])}
            for position, answer in super().read(pack, reply).items()
            if isinstance(answer, dict)
        }


class LineScores(_Scored, LineForm):
    """A pair takes a line of its own here, since a block has no token for a pair left out."""

    _has_scored = False

    def body(self, pack: Sequence[Item]) -> str:
        if self.task.shape != "pair":
            return super().body(pack)
        return lines([self._as_one_row(item.parts) for item in pack])

    def request(self, pack: Sequence[Item], complaints: Complaints | None = None) -> Request:
        return replace(super().request(pack, complaints), logprobs=True)

    def read(self, pack: Sequence[Item], reply: Reply) -> Reading[Row]:
        answers = super().read(pack, reply)
        is_read = any(isinstance(answer, dict) for answer in answers.values())
        if is_read and not (reply.tokens or self._has_scored):
            raise no_probabilities(self.endpoint, "A trial request came back without them.")
        self._has_scored |= bool(reply.tokens)
        text = "".join(token.text for token in reply.tokens)
        # Reasoning was cut from the reply's text but not from its tokens, so blank it out.
        reasoning = max(0, text.rfind(reply.text.strip()))
        text = "\n" * reasoning + text[reasoning:]
        spans = {int(line[1]) - 1: line.span(2) for line in _LINE.finditer(text)}
        if len(pack) == 1 and not spans and text:  # a lone row's reply may leave the id out
            spans = {0: (len(text.rstrip()) - len(text.strip().split("\n")[-1]), len(text))}
        return {
            position: answer | {SURE: self._sureness(answer, reply.tokens, *spans[position])}
            if isinstance(answer, dict)
            else answer
            for position, answer in answers.items()
            if position in spans
        }

    def _sureness(self, answer: Row, tokens: Sequence[Token], start: int, end: int) -> float:
        """The product, over the answer's tokens, of its share of the probability of all labels."""
        given = answer[self._output.name]
        words = {folded(word): value == given for word, value in self._accepted.items()}
        sure, said, at = 1.0, "", 0
        for token in tokens:
            at += len(token.text)
            if at <= start or at - len(token.text) > end:
                continue
            ours = rivals = 0.0
            for text, logprob in ({token.text: token.logprob} | dict(token.others)).items():
                fits = [words[word] for word in _candidates(said + text, words)]
                ours += math.exp(min(logprob, 0)) * any(fits)
                rivals += math.exp(min(logprob, 0)) * (bool(fits) and not any(fits))
            if ours:  # if no other label is among the top tokens, unlisted ones count against it
                sure *= ours / (ours + rivals) if rivals else min(1, ours)
            said += token.text
            if (left := _candidates(said, words)) and all(words[word] for word in left):
                break
        return sure

    def _as_one_row(self, pair: Parts) -> str:
        names, values = list[str](), list[Any]()
        for side, part in zip(sides(self.task), pair, strict=True):
            value = json.loads(part)
            names += side
            values += value.values() if len(side) > 1 else [value]
        return payload(names, values)


def _candidates(text: str, words: Iterable[str]) -> list[str]:
    """The labels that an answer which starts like this could turn out to be."""
    line, ended, _ = text.lstrip().partition("\n")
    begun = folded(without_full_stop(line.strip(f"{QUOTES}\t\r.")))
    return [word for word in words if begun and (word if ended else word[: len(begun)]) == begun]


def _largest_share(weights: Sequence[float]) -> float:
    return 1 / sum(math.exp(weight - max(weights)) for weight in weights)
