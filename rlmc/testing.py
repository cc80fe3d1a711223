"""A fake model that follows rules, so that programs can be tested for free."""

import json
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Self

import dspy
from dspy import lm15

from rlmc.ir.columns import side_of, unprefixed
from rlmc.ir.extraction import PART
from rlmc.ir.quotes import as_words
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.ir.types import members
from rlmc.ir.values import as_text, encode, jsonable
from rlmc.models.forms.base import SENDING, Item, payload, values_of
from rlmc.models.forms.chat import ChatForm
from rlmc.models.forms.extract import chosen
from rlmc.models.forms.themes import ThemeRequest
from rlmc.models.model import Model
from rlmc.models.pictures import with_images, with_marks
from rlmc.tokens import count_tokens

__all__ = ["fake_model"]

Rules = Mapping[str, Any]


def fake_model(rules: Mapping[str, Any], price: tuple[float, float] = (0, 0)) -> Model:
    """A model that answers from `rules`, through the real planner, packing and validation.

    Args:
        rules: Each key is a phrase from an instruction, and the longest that is found applies. Its
            value is the answer, or a function that gives it from what is sent: a row's value (a
            dict if several columns are named), the two values of a pair, or the list of a reduce's
            values. For `rank_llm` it gives a score, and the highest comes first. So it does for
            a pair of `join_llm(best=True)`, where 0 is no match. For `cluster_llm` it gives a
            row's theme, or None for "other". An operator with several outputs is answered
            with a dict.
            A picture comes as an `rlmc.Image`.
            For `extract_llm` it gets a part's text, and gives a dict with any of `x` and `x_quote`.
        price: Dollars for a million input tokens, and for a million output tokens.

    >>> import rlmc
    >>> model = fake_model({"want a refund": lambda text: "money back" in text})
    >>> def refunds(P):
    ...     return P.lines().filter_llm("Do they want a refund? {text}").count()
    >>> rlmc.run(refunds, "I want my money back\\nThanks!", model=model, cache=False).value
    1
    """
    # A name of its own, so that changed rules never meet old answers in the cache.
    name = f"fake/{uuid.uuid4().hex[:12]}"
    return Model(dspy.LM(name, engine=_Engine(rules), cache=False), price=price)


class _Engine:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    def complete(self, request: Any) -> Any:
        texts = ["".join(getattr(p, "text", "") for p in turn.parts) for turn in request.messages]
        try:
            text = self._reply(request.system or "", texts[-1])
        except Exception as error:
            cause = f"a rule of the fake model failed: {type(error).__name__}: {error}"
            raise lm15.ConfigurationError(cause) from error
        sent = sum(map(count_tokens, [request.system or "", *texts]))
        usage = lm15.Usage(input_tokens=sent, output_tokens=count_tokens(text))
        return lm15.Response(
            None, request.model, lm15.Message.assistant(text or " "), "stop", usage
        )

    def _reply(self, system: str, last: str) -> str:
        form, pack = SENDING.get() or (None, ())
        SENDING.set(None)  # a rule may itself ask a model
        if not isinstance(form, ChatForm):  # a turn of `ask` or `chat`, or a call from DSPy
            return str(_apply(self._rules, f"{system}\n{last}", last))
        items, load = form.shown(pack), cache(json.loads)
        answer = _ANSWERS.get(form.task.kind, _by_shape)
        values = [with_images(_values(form.task, item, load)) for item in items]
        answers = [answer(self._rules, form.task, each) for each in values]
        return form.write(items, answers)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _values(task: Task, item: Item, load: Callable[[str], Any]) -> list[Any]:
    """An item's values, with what is sent once a request put back on each row."""
    values = list(map(load, item.parts))
    if task.kind == "extract" and isinstance(part := values[0], dict) and PART in part:
        values = [load(payload(task.inputs, [part[name] for name in task.inputs]))]
    are_answers = task.kind in ("reduce", "settle") and task.is_derived
    if not task.constants or are_answers:
        return values

    def whole(value: Any, side: str | None = None) -> Any:
        names = {
            unprefixed(n) if side else n: n for n in task.named if side in (None, side_of([n]))
        }
        own = [key for key, name in names.items() if name not in task.constants]
        if len(own) == len(names):
            return value
        row = dict(zip(own, values_of(own, encode(value)), strict=True))
        return {
            k: row[k] if k in row else jsonable(with_marks(as_words(task.constants[n])))
            for k, n in names.items()
        }

    if task.kind == "themes":
        return [values[0], *map(whole, values[1:])]
    if task.kind == "rank":
        return [{name: whole(value) for name, value in values[0].items()}]
    if task.shape == "pair":
        return [whole(value, "right" if at else "left") for at, value in enumerate(values)]
    return list(map(whole, values))


def _apply(rules: Rules, text: str, *values: Any) -> Any:
    if not (phrases := [phrase for phrase in rules if phrase in text]):
        raise LookupError(f"no rule's phrase is in {text!r:.200}")
    rule = rules[max(phrases, key=len)]
    return rule(*values) if callable(rule) else rule


def _by_shape(rules: Rules, task: Task, values: Sequence[Any]) -> Row:
    """The rule gets a row's value, a pair's two, or a group's list. Fused tasks have one each."""
    row: Row = {}
    for part in task.parts or [task]:
        answer = _apply(rules, part.instruction, *([values] if task.shape == "group" else values))
        names = [output.name for output in part.outputs]
        is_record = isinstance(answer, Mapping) and all(name in answer for name in names)
        row |= {name: answer[name] for name in names} if is_record else {names[0]: answer}
    return row


def _by_score(rules: Rules, task: Task, values: Sequence[Any]) -> Row:
    a, b = (_apply(rules, task.instruction, values[0][name]) for name in "ab")
    return {"better": "a" if a >= b else "b"}


def _by_scores(rules: Rules, task: Task, values: Sequence[Any]) -> Row:
    scores = {n: _apply(rules, task.instruction, value) for n, value in enumerate(values, 1)}
    return {"order": sorted(scores, key=scores.__getitem__, reverse=True)}


def _by_best_score(rules: Rules, task: Task, values: Sequence[Any]) -> Row:
    scores = [0, *(_apply(rules, task.instruction, values[0], other) for other in values[1:])]
    return {"best": scores.index(max(scores))}


def _by_prompt(rules: Rules, task: Task, values: Sequence[Any]) -> Row:
    """The phrase is in the prompt itself, or in the template that the pack's prompts share."""
    return {"answer": str(_apply(rules, task.template or values[0], values[0]))}


def _theme_of(rules: Rules, task: Task, value: Any) -> str:
    return " ".join(as_text(_apply(rules, task.instruction, value) or "other").split())


def _by_theme(rules: Rules, task: Task, values: Sequence[Any]) -> Row:
    theme = _theme_of(rules, task, values[0])
    return {"theme": theme if theme in members(task.outputs[0].type) else "other"}


def _by_sample(rules: Rules, task: Task, values: Sequence[Any]) -> Row:
    """The commonest new themes of the rows that are shown."""
    asked = ThemeRequest(**values[0])
    counts = Counter(_theme_of(rules, task, row) for row in values[1:])
    new = [name for name, _ in counts.most_common() if name not in (*asked.known, "other")]
    themes = [{"name": n, "meaning": f"Any row for which the fake's rule gives {n}."} for n in new]
    return {"themes": themes[: asked.most]}


def _by_part(rules: Rules, task: Task, values: Sequence[Any]) -> Row:
    """The rule gets a part's text, and names only what it finds there."""
    found = _apply(rules, task.instruction, values[0]) or {}
    return {output.name: found.get(output.name) for output in task.outputs}


def _by_rivals(rules: Rules, task: Task, values: Sequence[Any]) -> Row:
    """The rule reads the rivals' quotes as one text. If it gives none of them, the first wins."""
    row: Row = {}
    for output in (output for output in task.outputs if output.name in values[0]):
        rivals = values[0][output.name]
        text = "\n".join(rival["quote"] for rival in rivals)
        shown = dict.fromkeys(task.inputs, text) | jsonable(as_words(task.constants))
        answer = _by_part(rules, task, [shown if len(shown) > 1 else text])[output.name]
        given = [output.validate(rival["value"]) for rival in rivals]
        row[output.name] = given[chosen(output.validate(as_words(answer)), given) or 0]
    return row


_ANSWERS: dict[str, Callable[[Rules, Task, Sequence[Any]], Row]] = {
    "rank": _by_score,
    "order": _by_scores,
    "choose": _by_best_score,
    "prompt": _by_prompt,
    "extract": _by_part,
    "settle": _by_rivals,
    "cluster": _by_theme,
    "themes": _by_sample,
}
"""By kind of task, where a rule does not simply give the outputs."""
