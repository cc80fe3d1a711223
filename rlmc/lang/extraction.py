"""The operator that turns documents into values with their evidence."""

from dataclasses import replace
from typing import Any, Self

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.extraction import with_quotes
from rlmc.lang.builder import Builder, located
from rlmc.lang.tasks import make_task


class Extraction(Builder):
    @located
    def extract_llm(self, instruction: Any, /, **outputs: Any) -> Self:
        """Read all of each row, however long. Each output `x` comes with a checked `x_quote`.

        An output is None if the text does not say. A list has a list of quotes, one for each item.
        A long text is read in overlapping parts: lists are joined without repeats, and where parts
        disagree on a single value, the model chooses between them.

        >>> model = fake_model({"contract": {"fee": 300, "fee_quote": "fee is 300"}})
        >>> terms = lambda P: P.documents().extract_llm("A contract: {text}", fee=int, term=str)
        >>> [row] = rlmc.run(terms, "Hire.\\nThe fee is 300 euros.", model=model).value
        >>> row["fee"], row["fee_quote"].line, row["term"]
        (300, 2, None)
        """
        task = make_task("extract", instruction, outputs, self._parameters)
        if not task.outputs:
            raise Refused("extract_llm needs an output, as in extract_llm('{text}', fee=float).")
        task = replace(task, outputs=with_quotes(task.outputs))
        return self._then(nodes.Extract(self._rows, tasks=(task,)))
