"""Find the ids and positions that a root model copied into its code from what it had been shown.

A program that holds them gives a wrong answer on other data. This is a heuristic for a warning.
"""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from rlmc.errors import Refused
from rlmc.root.code.trees import parse

_TAKES_EXPRESSIONS = {"where", "derive", "select", "agg", "join"}
_FINDS = {"read", "grep", "index", "find", "startswith"}
_LEAST_NUMBER = 3  # alone, a smaller one is more likely a field's index or a count
_LEAST_OFFSET = 50  # a slice that starts earlier more likely skips a header


def hardcoded_values(
    code: str, question: str, seen: str, is_rare: Callable[[str], bool]
) -> list[str]:
    """The literals that select data, and that came from `seen` and not from the question.

    A word that is common in the input, as `is_rare` tells, is a category and not an id.
    """
    tree = parse(code)
    declared, found = set(_labels(tree)), []
    for value in dict.fromkeys(_selectors(tree)):
        text = str(value)
        if value in declared or _mentions(question.casefold(), text.casefold()):
            continue
        if _mentions(seen, text) and (re.search(r"\d", text) or is_rare(text)):
            found.append(f"{value!r:.40}")
    for node in ast.walk(tree):
        match node:  # an offset is often rounded, so it need not have been shown
            case ast.Slice(ast.Constant(int(start))) if start >= _LEAST_OFFSET:
                found += [] if _mentions(question, str(start)) else [f"[{ast.unparse(node)}]"]
    return found


def _selectors(tree: ast.AST) -> Iterator[int | str]:
    for node in ast.walk(tree):
        match node:
            case ast.Compare(left, [ast.In() | ast.NotIn()], [right]):
                yield from _literals(right)
                yield from _ids_in(left)
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
                yield from (*_literals(left), *_literals(right))
            case ast.Compare(left, _, others):
                bounds = (value for each in (left, *others) for value in _literals(each))
                yield from (n for n in bounds if isinstance(n, int) and n >= _LEAST_OFFSET)
            case ast.Assign(_, value) | ast.For(_, value) | ast.comprehension(_, value):
                yield from _literals(value)
            case ast.Subscript(_, ast.Constant(int(index))) if index >= _LEAST_NUMBER:
                # `line.split()[4]` names a field, but `rows[4]` names a row.
                yield from [index] if isinstance(node.value, ast.Name) else []
            case ast.Subscript(_, key):
                yield from _ids_in(key)
            case ast.Call(ast.Attribute(_, name), [first, *_]) if name in _FINDS:
                yield from _literals(first) if name == "read" else _ids_in(first)
            case ast.Call(ast.Attribute(_, name), args, keywords) if name in _TAKES_EXPRESSIONS:
                for each in (*args, *(keyword.value for keyword in keywords)):
                    if isinstance(each, ast.Constant) and isinstance(each.value, str):
                        with suppress(Refused):
                            yield from _selectors(parse(each.value))


def _literals(node: ast.expr | None, least: int = _LEAST_NUMBER) -> Iterator[int | str]:
    match node:
        case ast.Constant(str(text)) if len(text.strip()) > 1:
            yield text
        case ast.Constant(int(number)) if number >= least and not isinstance(number, bool):
            yield number
        case ast.List(items) | ast.Set(items) | ast.Tuple(items):
            for item in items:
                yield from _literals(item, 0 if len(items) > 2 else least)
        case ast.Dict(keys, values):
            for key, value in zip(keys, values, strict=True):
                yield from (each for each in _literals(key) if re.search(r"\d", str(each)))
                yield from _literals(value)


def _ids_in(node: ast.expr) -> list[str]:
    """The words of a text or a pattern that hold digits, such as `A-17`."""
    match node:
        case ast.Constant(str(text)):
            words = re.findall(r"\w[\w.-]*", re.sub(r"\\\w|\[[^]]*]|\{[^}]*}", " ", text))
            return [word for word in words if len(word) > 1 and re.search(r"\d", word)]
    return []


def _labels(tree: ast.AST) -> Iterator[object]:
    """The labels that the code gives a model, directly or through a variable."""
    values = {
        ast.unparse(node.targets[0]): node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign)
    }
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(ast.Name("Literal"), given) | ast.Call(ast.Name("Labels"), [given]):
                names = [each.id for each in ast.walk(given) if isinstance(each, ast.Name)]
                for part in (given, *(values[name] for name in names if name in values)):
                    yield from (n.value for n in ast.walk(part) if isinstance(n, ast.Constant))


def _mentions(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))
