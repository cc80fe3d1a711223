"""A plan as text and as a Mermaid chart."""

from collections.abc import Callable, Iterator

from rlmc.ir.nodes import Node
from rlmc.planner.dag import Dag

Notes = Callable[[Node], str]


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
        yield lead + mark + node.label, notes(node)
        if len(below := node.dependencies) == 1:
            yield from draw(below[0], indent, indent)
        elif below:
            for child in below[:-1]:
                yield from draw(child, indent + "├ ", indent + "│ ")
            yield from draw(below[-1], indent + "└ ", indent + "  ")

    lines: list[tuple[str, str]] = []
    for name, root in dag.outputs.items():
        lines += [(f"{name}:", ""), *draw(root, "  ", "  ")] if name else draw(root, "", "")
    width = min(64, max(len(text) for text, _ in lines))
    return "\n".join(f"{text:<{width}}  {note}".rstrip() for text, note in lines)


def mermaid(dag: Dag, notes: Notes = lambda _: "") -> str:
    ids = {node: f"n{number}" for number, node in enumerate(dag.nodes)}
    lines = ["flowchart TD"]
    for node in dag.nodes:
        text = "<br>".join(map(_escaped, filter(None, [node.label, notes(node)])))
        box = f'(["{text}"])' if node.tasks else f'["{text}"]'
        lines += [f"    {ids[node]}{box}"]
        lines += [f"    {ids[child]} --> {ids[node]}" for child in node.dependencies]
    return "\n".join(lines)


def _escaped(text: str) -> str:
    return "".join(c if c.isalnum() or c in " ,.:=_()?-" else f"#{ord(c)};" for c in text)
