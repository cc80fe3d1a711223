"""Mark the loops that call `rlm`, so that a copy of the sandbox can run ahead through them.

    for line in lines:                  with _rlmc.Loop(site):
        labels.append(rlm(line))   ->       for line in lines:
                                                with _rlmc.Iteration():
                                                    labels.append(rlm(line))

The marks do nothing in the real sandbox, so the loop keeps its meaning.
"""

import ast
from collections.abc import Set
from typing import Any

from rlmc.root.code.dependence import asks, is_independent
from rlmc.root.code.polyfills import ENDS_AT
from rlmc.root.code.trees import bound, fill


class Loops(ast.NodeTransformer):
    def __init__(self, tree: ast.Module, askers: Set[str]) -> None:
        self._askers = askers
        self._names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]

    def visit_For(self, node: ast.For) -> Any:
        calls = any(asks(each, self._askers) for each in node.body)
        marked = calls and is_independent(node, self._askers)
        self.generic_visit(node)
        if not marked:
            return node
        after, node.orelse = node.orelse, []  # with no `break`, it always runs
        node.body = [_within(fill("_rlmc.Iteration()"), node.body, node)]
        return [_within(fill("_rlmc.Loop(SITE)", SITE=_site(node)), [node], node), *after]

    def visit_Call(self, node: ast.Call) -> Any:
        site = _site(node)
        match node:
            # These must not be batched, and `next` must leave the rest of an iterator unread.
            case ast.Call(ast.Name(name), [ast.GeneratorExp() as items, *rest], []) if (
                name in ENDS_AT
                and (self._is_separable(items) or (name == "next" and not bound(items)))
            ):
                self.generic_visit(items)
                call = f"_rlmc.until({ENDS_AT[name]}, ITEMS, lambda _rlmc_item: RESULTS)"
                found = _unrolled(call, items.elt, items.generators)
                node.args = [fill("iter(FOUND)", FOUND=found), *map(self.visit, rest)]
                return node
            case ast.Call(ast.Name("map" | "filter" as name), [function, _, *_], []) if asks(
                function, self._askers
            ):
                node.func = fill("_rlmc.apply" if name == "map" else "_rlmc.keep")
                node.args.insert(0, ast.Constant(site))
            case ast.Call(ast.Name("sorted" | "min" | "max") as choose, [items]) if (
                self._key_asks(node)  # a key that asks is worked out for all items at once
            ):
                node.func, node.args = fill("_rlmc.by_key"), [ast.Constant(site), choose, items]
            case ast.Call(ast.Attribute(items, "sort"), []) if self._key_asks(node):
                node.func, node.args = fill("_rlmc.sort"), [ast.Constant(site), items]
        return self.generic_visit(node)

    def _comprehension(self, node: Any) -> Any:
        separable = self._is_separable(node)
        self.generic_visit(node)
        if not separable:
            return node
        is_dict = isinstance(node, ast.DictComp)
        element = ast.Tuple([node.key, node.value], ast.Load()) if is_dict else node.elt
        call = f"_rlmc.each({_site(node)}, ITEMS, lambda _rlmc_item: RESULTS)"
        shape = {
            ast.ListComp: "FOUND",
            ast.GeneratorExp: "(_item for _item in FOUND)",
            ast.SetComp: "{_item for _item in FOUND}",
            ast.DictComp: "{_key: _item for _key, _item in FOUND}",
        }
        return fill(shape[type(node)], FOUND=_unrolled(call, element, node.generators))

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension

    def _key_asks(self, call: ast.Call) -> bool:
        return any(each.arg == "key" and asks(each.value, self._askers) for each in call.keywords)

    def _is_separable(self, node: Any) -> bool:
        """Whether it asks for each item, and each item can have a function call to itself."""
        first, *rest = node.generators
        parts = [part for part in ast.iter_child_nodes(node) if part is not first]
        if not any(asks(part, self._askers) for part in (*parts, *first.ifs)):
            return False
        # In a function `name := value` would be local, so the name must serve one item alone.
        names = bound(node)
        if not names:
            return True
        match first.ifs:
            case [ast.NamedExpr() as own] | [ast.Compare(ast.NamedExpr() as own)] if not rest:
                inside = set(ast.walk(node)) - set(ast.walk(own.value)) - set(ast.walk(first.iter))
                uses = [name for name in self._names if name.id in names]
                return names == {own.target.id} and inside.issuperset(uses)
        return False


def _unrolled(call: str, element: ast.expr, generators: list[ast.comprehension]) -> Any:
    """`[e for x in xs if c]` as `call(xs, lambda item: [e for x in [item] if c])`."""
    first, *rest = generators
    once = [ast.comprehension(first.target, fill("[_rlmc_item]"), first.ifs, 0)]
    if rest:
        inner = _unrolled(call, element, rest)
        element = fill("_rlmc_result")
        once.append(ast.comprehension(ast.Name("_rlmc_result", ast.Store()), inner, [], 0))
    return fill(call, ITEMS=first.iter, RESULTS=ast.ListComp(element, once))


def _within(manager: ast.expr, body: list[ast.stmt], origin: ast.stmt) -> ast.stmt:
    return ast.copy_location(ast.With([ast.withitem(manager)], body), origin)


def _site(node: ast.AST) -> int:
    return getattr(node, "lineno", 0)
