"""The checker: each node's schema from its inputs' schemas, or a refusal that says why not."""

from typing import Any

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.aggregates import FOLDS, ORDERED
from rlmc.ir.columns import ANY_COLUMN, prefixed, resolve, side_of, unprefixed
from rlmc.ir.expressions import Ref
from rlmc.ir.rows import Schema
from rlmc.ir.tasks import Task
from rlmc.ir.terms import comparable, condition, operand, term
from rlmc.ir.types import item_of


def check(node: nodes.Node, *inputs: Schema) -> Schema:
    if isinstance(node, nodes.Pairing):
        return _check_pairing(node, *inputs)
    [schema] = inputs
    if isinstance(node, nodes.Semantic):
        return _check_semantic(node, schema)
    match node:
        case nodes.Where():
            condition(node.condition, schema, "where")
        case nodes.Derive():
            for name, expr in node.columns:
                schema = {**schema, name: term(expr, schema).type}
        case nodes.Select():
            return {name: term(expr, schema).type for name, expr in node.columns}
        case nodes.Parse():
            term(Ref("text"), schema).expect(("text",), "parse")
            return {**schema, **node.line.schema}
        case nodes.Explode():
            items = term(Ref(node.column), schema).expect(("list",), "explode")
            return {**schema, node.column: item_of(items.type)}
        case nodes.Distinct():
            _types(node.columns, schema)
        case nodes.Sort():
            for key, _ in node.keys:
                operand(key, schema).expect(ORDERED, "sort")
        case nodes.Aggregate():
            return _types(node.by, schema) | {
                name: FOLDS[fold].returns(term(expr, schema).expect(FOLDS[fold].takes, fold).type)
                for name, fold, expr in node.folds
            }
        case nodes.Value():
            return _types([node.column], schema)
    return schema


def joined_names(node: nodes.Pairing, left: Schema, right: Schema) -> dict[str, str]:
    """Each column of a join's result, with the `left.x` or `right.x` that it comes from."""
    names = [*prefixed("left", left), *prefixed("right", right)]
    if not (shared := getattr(node, "shared", ())):
        return {name: name for name in names}
    clashing = (left.keys() & right.keys()) - set(shared)
    origins: dict[str, str] = {}
    for name in names:
        if side_of([name]) == "right" and unprefixed(name) in shared:
            continue
        column = name if unprefixed(name) in clashing else unprefixed(name)
        if origins.setdefault(column, name) != name and ANY_COLUMN not in column:
            raise Refused(
                f"The join would have two columns named {column!r}. Rename or drop one with "
                "select() first."
            )
    return origins


def both_sides(left: Schema, right: Schema) -> dict[str, Any]:
    return prefixed("left", left) | prefixed("right", right)


def _check_pairing(node: nodes.Pairing, left: Schema, right: Schema) -> Schema:
    pair = both_sides(left, right)
    for left_key, right_key in node.equal:
        comparable(operand(left_key, left), operand(right_key, right))
    if node.on:
        condition(node.on, pair, "on")
    if isinstance(node, nodes.JoinLLM):
        _check_inputs(node.task, pair)
        if side := side_of(node.task.inputs):
            raise Refused(
                f"The instruction names only the {side} side. A join needs a column of each, "
                "as in {left.name} and {right.name}."
            )
    return {name: pair[origin] for name, origin in joined_names(node, left, right).items()}


def _check_semantic(node: nodes.Semantic, schema: Schema) -> Schema:
    if isinstance(node, nodes.Resolve):
        _types([unprefixed(name) for name in node.task.inputs], schema)
        return {**schema, "entity": int}
    for task in node.tasks:
        _check_inputs(task, schema)
    tasks = [task for task in node.tasks if task.kind in ("map", "reduce")]
    outputs = {output.name: output.type for task in tasks for output in task.outputs}
    if not isinstance(node, nodes.Reduce):
        return {**schema, **outputs}
    if clash := outputs.keys() & set(node.by):
        raise Refused(f"{clash.pop()!r} is a group's key. Give the output another name.")
    return _types(node.by, schema) | outputs


def _check_inputs(task: Task, schema: Schema) -> None:
    if clash := task.parameters.keys() & schema.keys():
        raise Refused(f"{clash.pop()!r} is both a parameter and a column. Rename one.")
    try:
        _types(task.inputs, schema)
    except Refused as refusal:
        looks_like_data = any(mark in name for name in task.inputs for mark in "\"':,")
        advice = " For literal braces, write {{ and }}." if looks_like_data else ""
        raise Refused(f"{refusal}{advice}") from None


def _types(paths: Any, schema: Schema) -> dict[str, Any]:
    return {path: resolve(path, schema)[0] for path in paths}
