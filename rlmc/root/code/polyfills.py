"""Rewrite everyday Python that Monty lacks into Python that it has."""

import ast
from typing import Any

from rlmc.errors import Refused
from rlmc.root.code.trees import bound, fill, in_scope, mutated, read

_NEEDLESS = {
    ("typing", "Final"),  # importing it would assign the answer
    ("collections", "OrderedDict"),  # a dict, which the sandbox binds to that name
}
_YIELDED = "_rlmc_yielded"
ENDS_AT = {"any": True, "all": False, "next": None}
"""The truth of the item after which each reads no further. With None, it is any item."""


class Polyfills(ast.NodeTransformer):
    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        self.generic_visit(node)
        return [ast.copy_location(_deletion(target), node) for target in node.targets]

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        """A bare `except` would catch the host's signals too."""
        match node.type:
            case None | ast.Name("BaseException"):
                node.type = fill("Exception")
        return self.generic_visit(node)

    def visit_Import(self, node: ast.Import) -> ast.AST:
        for each in node.names:
            if each.name == "re":
                each.name, each.asname = "_re", each.asname or "re"
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        node.module = "_re" if node.module == "re" else node.module
        node.names = [each for each in node.names if (node.module, each.name) not in _NEEDLESS]
        return node if node.names else ast.copy_location(ast.Pass(), node)

    def visit_ClassDef(self, node: ast.ClassDef) -> list[ast.AST]:
        """Note each class with fields, which may be an operator's output type."""
        self.generic_visit(node)
        if not any(isinstance(each, ast.AnnAssign) for each in node.body):
            return [node]
        note = fill(f"_rlmc.classes.update({{NAME: {node.name}}})", NAME=node.name)
        return [node, ast.copy_location(ast.Assign([fill("_rlmc_")], note), node)]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """A generator runs to its end at once, as a generator expression does in Monty."""
        self.generic_visit(node)
        inside = list(in_scope(node))
        if not any(isinstance(each, ast.Yield | ast.YieldFrom) for each in inside):
            return node
        for each in inside:
            match each:
                case ast.Expr(ast.Yield(value)):
                    each.value = fill(f"{_YIELDED}.append(VALUE)", VALUE=value)
                case ast.Expr(ast.YieldFrom(value)):
                    each.value = fill(f"{_YIELDED}.extend(VALUE)", VALUE=value)
                case ast.Return():
                    each.value = fill(f"iter({_YIELDED})")
        first = ast.Assign([fill(_YIELDED)], fill("[]"))
        last = ast.Return(fill(f"iter({_YIELDED})"))
        node.body = [ast.copy_location(first, node), *node.body, ast.copy_location(last, node)]
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        """Monty's `enumerate` and `zip` make a list at once, which would change this loop."""
        block = ast.Module(node.body, [])
        leaves = any(isinstance(each, ast.Break | ast.Return) for each in in_scope(block))
        needs_lazy = leaves or "next" in read(block) or mutated(block) & read(node.iter)
        match node.iter:
            case ast.Call(ast.Name("enumerate" | "zip" as name)) as call if needs_lazy:
                call.func = fill(f"_polyfills.lazy_{name}")
        return self.generic_visit(node)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        return fill("iter(ITEMS)", ITEMS=self.generic_visit(node))

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        match node:
            case ast.Attribute(ast.Name("collections"), "OrderedDict"):
                return fill("dict")
            case ast.Attribute(_, "utcfromtimestamp"):  # the sandbox's clock is in UTC
                node.attr = "fromtimestamp"
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(ast.Name(name), [ast.GeneratorExp() as lazy, *_]) if name in ENDS_AT:
                _end_early(lazy, ENDS_AT[name])
        self.generic_visit(node)
        for keyword in node.keywords:
            if keyword.arg == "key":
                keyword.value = _as_function(keyword.value)
        match node:
            case ast.Call(ast.Attribute(ast.Name("str"), "maketrans")):
                node.func = fill("_polyfills.maketrans")
            case ast.Call(ast.Attribute(ast.Name("str" | "set"))):  # set.union(*sets)
                node.func = _as_function(node.func)
            case ast.Call(ast.Attribute(owner, "translate"), [table], []):
                return fill("_polyfills.translate(TEXT, TABLE)", TEXT=owner, TABLE=table)
            case ast.Call(ast.Attribute(_, "finditer")):
                return fill("iter(ITEMS)", ITEMS=node)
            case ast.Call(ast.Name("map" | "filter"), [function, *_]):
                node.args[0] = _as_function(function)
            case ast.Call(ast.Name("Quote") | ast.Attribute(ast.Name("rlmc"), "Quote")):
                node.func, node.args = fill("_rlmc.quote"), [node.func, *node.args]
            case ast.Call(ast.Name("print"), values):
                node.args = [
                    each if isinstance(each, ast.Starred) else fill("_rlmc.shown(X)", X=each)
                    for each in values
                ]
            case ast.Call(ast.Name("next"), [ast.Call() as items, *_]):
                node.args[0] = fill("iter(ITEMS)", ITEMS=items)  # zip and the like give lists
            case ast.Call(ast.Attribute(owner, "sub" | "subn" | "strptime" as name)):
                node.func, node.args = fill(f"_polyfills.{name}"), [owner, *node.args]
            case ast.Call(ast.Attribute(owner, "isocalendar"), []):
                return fill("_polyfills.isocalendar(DAY)", DAY=owner)
        return node


def refuse_laziness(tree: ast.Module) -> None:
    """Monty makes all of a generator's items at once. Refuse code whose result that changes."""
    for node in ast.walk(tree):
        match node:
            case ast.For(_, items, body):
                changed = bound(block := ast.Module(body, [])) | mutated(block)
            case ast.Call(ast.Attribute(ast.Name(name), "extend"), [items]):
                changed = {name}
            case _:
                continue
        match items:
            case ast.GeneratorExp() | ast.Call(ast.Name("map" | "filter"), [ast.Lambda(), *_]):
                for name in sorted(read(items) & changed):
                    raise Refused(
                        f"Line {items.lineno}: this generator reads `{name}`, which changes while "
                        "it is used, and generators are not lazy here. Write a plain for loop."
                    )
    for loop in (node for node in ast.walk(tree) if isinstance(node, ast.For | ast.While)):
        reused = mutated(loop) - bound(loop)
        for node in in_scope(loop):
            match node:
                case ast.Yield(ast.Name() | ast.Tuple() as value):
                    for part in getattr(value, "elts", [value]):
                        if isinstance(part, ast.Name) and part.id in reused:
                            raise Refused(
                                f"Line {part.lineno}: `{part.id}` changes after it is yielded, "
                                "and generators are not lazy here. Yield a copy of it."
                            )


def _end_early(items: ast.GeneratorExp, stop: bool | None) -> None:
    """Compute nothing after the item that settles the matter. The scope stays as it was."""
    first, last = items.generators[0], items.generators[-1]
    for each in items.generators:
        each.ifs.insert(0, fill("not _rlmc_done"))
    if stop is not None:
        last.ifs.append(fill("ITEM" if stop else "not ITEM", ITEM=items.elt))
        items.elt = ast.Constant(stop)
    last.ifs.append(fill("not _rlmc_done.append(1)"))
    start = fill("[([], ITEMS)]", ITEMS=first.iter)
    items.generators.insert(0, ast.comprehension(fill("_rlmc_done, _rlmc_all"), start, [], 0))
    first.iter = fill("_rlmc_all")


def _deletion(target: ast.expr) -> ast.stmt:
    match target:
        case ast.Subscript(_, ast.Slice()):
            return ast.Assign([target], fill("[]"))
        case ast.Subscript(owner, key):
            return ast.Assign([fill("_rlmc_")], fill("OWNER.pop(KEY)", OWNER=owner, KEY=key))
    return ast.Assign([target], ast.Constant(None))


def _as_function(node: ast.expr) -> Any:
    """In Monty a built-in method can be called, but is not a value."""
    match node:
        case ast.Attribute(owner, "__getitem__"):
            return fill("(lambda _owner: lambda _key: _owner[_key])(OWNER)", OWNER=owner)
        case ast.Attribute(owner, name):
            call = f"lambda _self, *_rest, **_options: _self.{name}(*_rest, **_options)"
            return fill(f"_polyfills.method(OWNER, NAME, {call})", OWNER=owner, NAME=name)
    return node
