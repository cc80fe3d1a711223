"""A fake model that follows rules, so that programs can be tested for free."""

import json
import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Self

import dspy
from dspy import lm15

from rlmc.ir.values import encode
from rlmc.models.model import Model
from rlmc.tokens import count_tokens

__all__ = ["fake_model"]

_ROW = re.compile(r'^([LR]?)(\d+) ([{"].*)$', re.MULTILINE)


def fake_model(rules: Mapping[str, Any], price: tuple[float, float] = (0, 0)) -> Model:
    """A model that answers from `rules`, through the real planner, packing and validation.

    Each key is a phrase from an instruction. Its value is the answer, or a function that gives
    it from what is sent: a row's value (a dict if several columns are named), the two values of a
    pair, or the list of a reduce's values. For `rank_llm` it gives a score, and the highest comes
    first. An operator with several outputs is answered with a dict.
    """
    # A name of its own, so that changed rules never meet old answers in the cache.
    name = f"fake/{uuid.uuid4().hex[:12]}"
    return Model(dspy.LM(name, engine=_Engine(rules), cache=False), price=price)


class _Engine:
    def __init__(self, rules: Mapping[str, Any]) -> None:
        self._rules = rules

    def complete(self, request: Any) -> Any:
        texts = ["".join(part.text for part in turn.parts) for turn in request.messages]
        schema = (request.config.response_format or {}).get("schema")
        try:
            text = reply_by_rules(self._rules, request.system or "", texts[-1], schema)
        except Exception as error:
            cause = f"a rule of the fake model failed: {type(error).__name__}: {error}"
            raise lm15.ConfigurationError(cause) from error
        sent = sum(map(count_tokens, [request.system or "", *texts]))
        usage = lm15.Usage(input_tokens=sent, output_tokens=count_tokens(text))
        return lm15.Response(
            None, request.model, lm15.Message.assistant(text or " "), "stop", usage
        )

    def __deepcopy__(self, memo: object) -> Self:
        return self


def reply_by_rules(rules: Mapping[str, Any], system: str, body: str, schema: Any) -> str:
    """The reply to one request, in the wire format that the request asks for."""
    rows = [(side, number, json.loads(value)) for side, number, value in _ROW.findall(body)]
    instruction, packed, layout = system.rpartition("\n\nEach line is an id and ")
    fields = list((schema or {}).get("properties", ()))
    if not packed:
        return str(_apply(rules, f"{system}\n{body}", body))
    if any(side == "R" for side, _, _ in rows):
        return _pairs(rules, instruction, rows)
    if "one answer for them all" in layout:
        answer = _apply(rules, instruction, [value for _, _, value in rows])
        return encode(_record(fields, answer)) if fields else str(answer)
    if fields:
        names = list(schema["properties"]["rows"]["items"]["properties"])[1:]
        answers = [{"id": int(n), **_fields(rules, instruction, names, v)} for _, n, v in rows]
        return encode({"rows": answers})
    return "\n".join(f"{n} {_word(rules, instruction, layout, value)}" for _, n, value in rows)


def _apply(rules: Mapping[str, Any], text: str, *values: Any) -> Any:
    if not (phrases := [phrase for phrase in rules if phrase in text]):
        raise LookupError(f"no rule's phrase is in {text!r:.200}")
    rule = rules[max(phrases, key=len)]
    return rule(*values) if callable(rule) else rule


def _pairs(rules: Mapping[str, Any], instruction: str, rows: Sequence[tuple[str, str, Any]]) -> str:
    left, right = ([(n, value) for side, n, value in rows if side == wanted] for wanted in "LR")
    found = {i: [f"R{j}" for j, b in right if _apply(rules, instruction, a, b)] for i, a in left}
    return "\n".join(f"L{i} {' '.join(partners) or 'none'}" for i, partners in found.items())


def _word(rules: Mapping[str, Any], instruction: str, layout: str, value: Any) -> str:
    if "two candidates, a and b" in instruction:
        a, b = (_apply(rules, instruction, value[name]) for name in "ab")
        return "a" if a >= b else "b"
    answer = _apply(rules, instruction, value)
    if isinstance(answer, Mapping):  # the optimizer dropped the other outputs
        answer = next(v for name, v in answer.items() if f'value of "{name}"' in layout)
    if isinstance(answer, bool):
        return "yes" if answer else "no"
    return str(json.loads(encode(answer)))


def _fields(rules: Mapping[str, Any], instruction: str, names: list[str], value: Any) -> Any:
    if instruction.startswith("Each row is a prompt"):
        return {names[0]: str(_apply(rules, value, value))}
    # Fused operators have a line each, which starts with the names of their outputs.
    name = "|".join(map(re.escape, names))
    _, *pieces = re.split(rf"^((?:{name})(?:, (?:{name}))*): ", instruction, flags=re.MULTILINE)
    if len(pieces) < 4:
        return _record(names, _apply(rules, instruction, value))
    parts = zip(pieces[::2], pieces[1::2], strict=True)
    records = [_record(own.split(", "), _apply(rules, text, value)) for own, text in parts]
    return {name: answer for record in records for name, answer in record.items()}


def _record(names: list[str], answer: Any) -> dict[str, Any]:
    own = {name: "id" if name == "id_" else name for name in names}
    if isinstance(answer, Mapping) and all(name in answer for name in own.values()):
        return {name: answer[own[name]] for name in names}
    return {names[0]: answer}
