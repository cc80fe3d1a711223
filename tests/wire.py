"""What a model makes of a request from its text alone, for stand-ins that see only HTTP."""

import json
import re

from rlmc.ir.values import encode

_ROW = re.compile(r'^([LR]?)(\d+) ([{"].*)$', re.MULTILINE)


def reply_by_rules(rules, system, body, schema):
    """The reply to one request, in the wire format that the request asks for."""
    rows = [(side, number, json.loads(value)) for side, number, value in _ROW.findall(body)]
    instruction, packed, layout = system.rpartition("\n\nEach line is an id and ")
    fields = list((schema or {}).get("properties", ()))
    if not packed:
        return str(_apply(rules, f"{system}\n{body}", body))
    if "choose the one R row" in layout:
        return _choices(rules, instruction, rows, body)
    if any(side == "R" for side, _, _ in rows):
        return _pairs(rules, instruction, rows)
    if "Rank the rows" in layout:
        ranked = sorted(rows, key=lambda row: _apply(rules, instruction, row[2]), reverse=True)
        return " ".join(number for _, number, _ in ranked)
    if "into themes" in layout:
        names = dict.fromkeys(_apply(rules, instruction, value) for _, _, value in rows)
        return encode({"themes": [{"name": name, "meaning": f"It is {name}."} for name in names]})
    if "one answer for them all" in layout:
        answer = _apply(rules, instruction, [value for _, _, value in rows])
        return encode(_record(fields, answer)) if fields else str(answer)
    if fields:
        names = list(schema["properties"]["rows"]["items"]["properties"])[1:]
        answers = [{"id": int(n), **_fields(rules, instruction, names, v)} for _, n, v in rows]
        return encode({"rows": answers})
    return "\n".join(f"{n} {_word(rules, instruction, layout, value)}" for _, n, value in rows)


def _apply(rules, text, *values):
    if not (phrases := [phrase for phrase in rules if phrase in text]):
        raise LookupError(f"no rule's phrase is in {text!r:.200}")
    rule = rules[max(phrases, key=len)]
    return rule(*values) if callable(rule) else rule


def _pairs(rules, instruction, rows):
    left, right = ([(n, value) for side, n, value in rows if side == wanted] for wanted in "LR")
    found = {i: [f"R{j}" for j, b in right if _apply(rules, instruction, a, b)] for i, a in left}
    return "\n".join(f"L{i} {' '.join(partners) or 'none'}" for i, partners in found.items())


def _choices(rules, instruction, rows, body):
    right = {int(n): value for side, n, value in rows if side == "R"}
    among = dict(re.findall(r"^L(\d+) .*\namong (.*)", body, re.MULTILINE))

    def best(n, value):
        spans = re.findall(r"R(\d+)(?:-R(\d+))?", among.get(n, f"R1-R{len(right)}"))
        ids = [j for first, last in spans for j in range(int(first), int(last or first) + 1)]
        scores = {"none": 0} | {f"R{j}": _apply(rules, instruction, value, right[j]) for j in ids}
        return max(scores, key=scores.get)

    return "\n".join(f"L{n} {best(n, value)}" for side, n, value in rows if side == "L")


def _word(rules, instruction, layout, value):
    if "two candidates, a and b" in instruction:
        a, b = (_apply(rules, instruction, value[name]) for name in "ab")
        return "a" if a >= b else "b"
    answer = _apply(rules, instruction, value)
    if isinstance(answer, dict):  # the optimizer dropped the other outputs
        answer = next(v for name, v in answer.items() if f'value of "{name}"' in layout)
    if isinstance(answer, bool):
        return "yes" if answer else "no"
    return str(json.loads(encode(answer)))


def _fields(rules, instruction, names, value):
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


def _record(names, answer):
    own = {name: "id" if name == "id_" else name for name in names}
    if isinstance(answer, dict) and all(name in answer for name in own.values()):
        return {name: answer[own[name]] for name in names}
    return {names[0]: answer}
