"""The node that finds themes."""

from collections.abc import Iterable, Sequence

from rlmc.errors import Refused
from rlmc.ir.expressions import Expr
from rlmc.ir.nodes.base import Semantic, Unary, keywords
from rlmc.ir.rows import Schema
from rlmc.ir.themes import MEANING, THEME


class Themes(Semantic, Unary):
    """Any row can change which themes there are, so nothing moves through it."""

    name, adds_rows, drops_rows, writes = "cluster_llm", False, False, (THEME, MEANING)
    k: int | None
    origins: tuple[str, ...] = ()
    """The column of meanings, if the program names it."""

    @property
    def expressions(self) -> Sequence[Expr]:
        return self.sent

    def schema(self, *inputs: Schema) -> Schema:
        self.check_tasks(inputs[0])
        if self.task.demos:
            raise Refused(
                "cluster_llm takes no examples, since its themes are not known yet. Describe what "
                "you want in the instruction, or use map_llm with Labels."
            )
        # A column of meanings from earlier themes is replaced, or it would describe the wrong ones.
        has_meanings = self.origins or MEANING in inputs[0]
        return {**inputs[0], THEME: str, **({MEANING: str} if has_meanings else {})}

    def shown(self) -> Iterable[object]:
        return [*self.tasks, *keywords(k=self.k)]
