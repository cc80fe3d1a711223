"""A plan as text and as a Mermaid chart."""

from collections.abc import Callable, Iterator

from rlmc.ir import nodes
from rlmc.ir.expressions import Const, Ref
from rlmc.ir.nodes import Node
from rlmc.ir.tasks import Task
from rlmc.phrases import headline
from rlmc.planner.dag import Dag

Notes = Callable[[Node], str]


def label(node: Node) -> str:
    """The node, much as a program would write it."""
    name = _NAMES.get(type(node), type(node).__name__.lower())
    if isinstance(node, nodes.Scan):
        name = f"P[{node.input!r}].{node.view}" if node.input else f"P.{node.view}"
    return f"{name}({', '.join(filter(None, _arguments(node)))})"


def tree(dag: Dag, notes: Notes = lambda _: "") -> str:
    """The result comes first, and each node's inputs are below it. Notes line up on the right."""
    numbers = {node: n for n, node in enumerate(filter(dag.is_shared, dag.nodes), 1)}
    drawn: set[Node] = set()

    def draw(node: Node, lead: str, indent: str) -> Iterator[tuple[str, str]]:
        mark = f"#{numbers[node]} " if node in numbers else ""
        if node in drawn:
            yield f"{lead}{mark}(shared)", ""
            return
        drawn.add(node)
        yield lead + mark + label(node), notes(node)
        if len(node.children) == 1:
            yield from draw(node.children[0], indent, indent)
        elif node.children:
            yield from draw(node.children[0], indent + "├ ", indent + "│ ")
            yield from draw(node.children[1], indent + "└ ", indent + "  ")

    lines: list[tuple[str, str]] = []
    for name, root in dag.outputs.items():
        lines += [(f"{name}:", ""), *draw(root, "  ", "  ")] if name else draw(root, "", "")
    width = min(64, max(len(text) for text, _ in lines))
    return "\n".join(f"{text:<{width}}  {note}".rstrip() for text, note in lines)


def mermaid(dag: Dag, notes: Notes = lambda _: "") -> str:
    ids = {node: f"n{number}" for number, node in enumerate(dag.nodes)}
    lines = ["flowchart TD"]
    for node in dag.nodes:
        text = "<br>".join(map(_escaped, filter(None, [label(node), notes(node)])))
        box = f'(["{text}"])' if isinstance(node, nodes.Semantic) else f'["{text}"]'
        lines += [f"    {ids[node]}{box}"]
        lines += [f"    {ids[child]} --> {ids[node]}" for child in node.children]
    return "\n".join(lines)


_NAMES: dict[type[Node], str] = {
    nodes.Map: "map_llm",
    nodes.Filter: "filter_llm",
    nodes.JoinLLM: "join_llm",
    nodes.Reduce: "reduce_llm",
    nodes.Rank: "rank_llm",
    nodes.Resolve: "resolve_llm",
    nodes.Aggregate: "agg",
}


def _arguments(node: Node) -> Iterator[str]:
    if isinstance(node, nodes.Semantic):
        yield from map(_task, node.tasks)
    match node:
        case nodes.Scan():
            yield from (repr(value) for value in node.arguments if value)
        case nodes.Pairing():
            hashed = [f"{a}" if a == b else f"{a} = {b}" for a, b in node.equal]
            yield f"hash on {' and '.join(hashed)}" if hashed else ""
            yield f"on {node.on}" if node.on else ""
            yield "left" if getattr(node, "how", None) == "left" else ""
        case nodes.Where():
            yield str(node.condition)
        case nodes.Derive() | nodes.Select():
            yield from (name if e == Ref(name) else f"{name}={e}" for name, e in node.columns)
        case nodes.Parse():
            yield _short(node.pattern)
        case nodes.Explode() | nodes.Value():
            yield node.column
        case nodes.Distinct():
            yield from node.columns
        case nodes.Sort():
            yield from (f"{key} descending" if down else str(key) for key, down in node.keys)
        case nodes.Limit() | nodes.Sample():
            yield str(node.n)
        case nodes.Aggregate():
            yield from (f"{n}={fold}({'' if e == Const(1) else e})" for n, fold, e in node.folds)
    for option in ("by", "k", "candidates", "symmetric", "seed", "within"):
        if value := getattr(node, option, None):
            yield f"{option}={' '.join(value) if isinstance(value, tuple) else value}"


def _task(task: Task) -> str:
    outputs = [output.name for output in task.outputs]
    more = f" -> {' '.join(outputs)}" if task.kind == "map" and outputs != [task.name] else ""
    if task.cascade:
        more += ", cascade" + "".join(f" {k}={v}" for k, v in task.cascade.targets.items())
    return f"{task.name}: {_short(task.instruction)}{more}"


def _short(text: str) -> str:
    return f'"{headline(text, 36)}"'


def _escaped(text: str) -> str:
    return "".join(c if c.isalnum() or c in " ,.:=_()?-" else f"#{ord(c)};" for c in text)
