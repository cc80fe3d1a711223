"""Read a turn's queries off its text, so that all are checked before the first one spends."""

import ast
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rlmc.root.code.trees import bound, in_scope, parse
from rlmc.root.language import VIEWS, takes_type

Recipe = list[Any]
"""As the sandbox records it: a source, then steps."""


def written_queries(code: str) -> Iterator[tuple[int, Recipe]]:
    """Each chain that starts at `P`, with its line, as far as its arguments are spelt out."""
    tree = parse(code)
    assignments = Counter(name for node in tree.body for name in bound(node))
    known: dict[str, Recipe] = {}
    for statement in tree.body:
        inner: set[ast.AST] = set()
        for node in () if hasattr(statement, "name") else in_scope(statement):
            if isinstance(node, ast.Call) and node not in inner:
                recipe, whole = _chain(node, known, inner)
                if recipe and recipe[1]:
                    yield node.lineno, recipe
                match statement:
                    case ast.Assign([ast.Name(name)], value) if value is node and whole:
                        if assignments[name] == 1 and recipe:
                            known[name] = recipe


def _chain(node: ast.expr, known: dict[str, Recipe], seen: set[ast.AST]) -> tuple[Recipe, bool]:
    """The recipe, or an empty one, and whether it covers all of `node`."""
    match node:
        case ast.Name("P"):
            return [["input", ""], []], True
        case ast.Subscript(ast.Name("P"), ast.Constant(str(name))):
            return [["input", name], []], True
        case ast.Name(name) if name in known:
            return known[name], True
        case ast.Call(ast.Attribute(owner, name)):
            seen.add(node)
            recipe, whole = _chain(owner, known, seen)
            is_text = whole and not recipe[1] and name not in VIEWS
            if not whole or is_text or name == "collect" or not (step := _step(name, node, known)):
                return recipe, False
            return [recipe[0], [*recipe[1], step]], True
    return [], False


def _step(name: str, call: ast.Call, known: dict[str, Recipe]) -> list[Any] | None:
    def argument(node: ast.expr) -> list[Any]:
        recipe, whole = _chain(node, known, set())
        return ["query", recipe] if whole and recipe[1] else ["value", ast.literal_eval(node)]

    try:
        keywords = {
            each.arg: _type(each.value) if takes_type(name, each.arg) else argument(each.value)
            for each in call.keywords
        }
        return None if None in keywords else [name, [*map(argument, call.args)], keywords]
    except (ValueError, TypeError):
        return None


def _type(node: ast.expr) -> list[str]:
    """A type that depends on a variable could be anything."""
    names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    spelt = names <= {"str", "int", "float", "bool", "date", "datetime", "list", "Literal"}
    calls = any(isinstance(each, ast.Call | ast.comprehension) for each in ast.walk(node))
    return ["type", ast.unparse(node) if spelt and not calls else "Any"]
