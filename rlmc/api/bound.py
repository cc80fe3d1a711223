"""`rlmc.query`: the query language, bound to its data."""

import logging
from collections.abc import Mapping
from typing import Any, NoReturn, Unpack

from rlmc.api import running
from rlmc.api.data import BoundScan, Data, unbound
from rlmc.api.explanation import Explanation
from rlmc.api.index import with_index, with_positions
from rlmc.api.result import Interrupted, Result, caveats, incomplete
from rlmc.errors import Refused
from rlmc.ir.nodes import Node, Value
from rlmc.lang.locations import caller
from rlmc.lang.query import Query
from rlmc.runtime.options import Options, lists_options


def query(data: Any) -> "BoundQuery":
    """A query over a table's rows, or over strings as documents with a column `text`.

    It has every operator that a query in a program has, and can be joined to another. Nothing is
    spent until `collect`, `run`, `to_pandas` or `to_polars`.

    Args:
        data: a pandas or Polars DataFrame or Series, a DuckDB relation, an Arrow table or stream,
            a database cursor, a list of dicts or strings, or anything else that `run` takes.

    >>> import pandas
    >>> birds = pandas.DataFrame({"name": ["owl", "heron"]}, index=[7, 3])
    >>> sizes = rlmc.query(birds).map_llm("How long? {name}", size=int)
    >>> sizes.to_pandas(model=fake_model({"How long": len}))
        name  size
    7    owl     3
    3  heron     5
    """
    if isinstance(data, BoundQuery):
        return data
    if isinstance(data, Mapping):
        raise Refused(
            "rlmc.query takes one table or list, not a dict. Make a query of each and join them, "
            "or for a dict of columns pass a DataFrame."
        )
    bound = Data(data)
    view = "rows" if bound.source.kind == "table" or hasattr(type(data), "columns") else "documents"
    return BoundQuery(BoundScan("", view, data=bound, at=caller()), {})


class BoundQuery(Query):
    """A query that knows its data, so it can run itself. `rlmc.query` makes one.

    >>> rlmc.query([{"n": 1}, {"n": 2}]).where("n > 1").collect()
    [{'n': 2}]
    """

    @lists_options("run")
    def run(self, **options: Unpack[Options]) -> Result:
        """Run it, and give the `Result`, with its failures and cost.

        >>> result = rlmc.query(["a", "b"]).count().run()
        >>> result.value, result.usage.calls
        (2, 0)
        """
        outputs, sources = unbound({"": self._node}, {})
        data = self._first_data
        numbered = with_positions(outputs[""], sources, "") if data.index is not None else None
        root, inputs = numbered or (outputs[""], sources)

        def query(P: Any) -> Query:
            return Query(root, {})

        try:
            result = running.run(query, inputs, **options)
        except Interrupted as interrupted:
            if numbered:
                interrupted.result = with_index(interrupted.result, data)
            raise
        return with_index(result, data) if numbered else result

    def collect(self, *, partial: bool = False, **options: Unpack[Options]) -> Any:
        """Run it with the options of `run`, and give its rows or its single value.

        If the run is stopped or a row fails, this raises Incomplete. With `partial`, it gives what
        the answered rows give.

        >>> rlmc.query(["a", "b"]).select("text").collect()
        [{'text': 'a'}, {'text': 'b'}]
        """
        return self._result(partial, options).partial

    def to_pandas(self, *, partial: bool = False, **options: Unpack[Options]) -> Any:
        """`collect`, as a DataFrame. Rows that came from pandas keep their index.

        >>> import pandas
        >>> frame = pandas.DataFrame({"n": [1, 2, 3]}, index=["a", "b", "c"])
        >>> rlmc.query(frame).sort("n", descending=True).limit(2).to_pandas().index.tolist()
        ['c', 'b']
        """
        return self._table(partial, options).to_pandas(partial=True)

    def to_polars(self, *, partial: bool = False, **options: Unpack[Options]) -> Any:
        """`collect`, as a Polars DataFrame.

        >>> rlmc.query([{"n": 1}]).derive(twice="2 * n").to_polars().rows()
        [(1, 2)]
        """
        return self._table(partial, options).to_polars(partial=True)

    def explain(self, **options: Unpack[Options]) -> Explanation:
        """The plan and its cost, with the options of `run`. Nothing is sent.

        >>> rude = rlmc.query(["a"]).filter_llm("Rude? {text}")
        >>> rude.explain(model=fake_model({})).estimate.calls
        1
        """
        return running.explain(lambda P: self, {}, **options)

    def __iter__(self) -> NoReturn:
        raise Refused(f"{caller()}: A query has no rows until it is run. Call .collect().")

    @property
    def _first_data(self) -> Data:
        node: Node = self._node
        while node.children:
            node = node.children[0]
        assert isinstance(node, BoundScan) and node.data
        return node.data

    def _table(self, partial: bool, options: Options) -> Result:
        if isinstance(self._node, Value):
            raise Refused("This query gives one value, not rows. Call .collect().")
        return self._result(partial, options)

    def _result(self, partial: bool, options: Options) -> Result:
        result = self.run(**options)
        if not (result.complete or partial):
            more = "Pass partial=True for the rows that were answered, or see .run().failures."
            raise incomplete(result, more)
        for caveat in caveats(result, "The query"):  # the caller gets no Result to read them from
            logging.getLogger("rlmc").warning(caveat)
        return result
