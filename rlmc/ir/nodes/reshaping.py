"""Nodes that change columns but not values. Each is lowered to a select."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from rlmc.errors import Refused, unknown
from rlmc.ir.columns import ANY_COLUMN, column_of
from rlmc.ir.expressions import Expr, Ref
from rlmc.ir.nodes.base import Computed
from rlmc.ir.nodes.rowwise import Select
from rlmc.ir.rows import Kernel, Schema


class Reshaped(Select):
    """Lists all the columns that stay, though rows may lack those that no later step reads."""

    def kernel(self, schema: Schema) -> Kernel:
        names = self.carried(schema).items()
        return lambda row: (
            {new: row.get(old) for new, old in names if old in row or old not in schema},
        )


class Reshaping(Computed):
    adds_rows, drops_rows = False, False

    @property
    @abstractmethod
    def changes(self) -> Mapping[str, str | None]:
        """The new name of each column that it changes, or None for one that goes."""

    @property
    def expressions(self) -> Sequence[Expr]:
        return [*map(Ref, self.changes)]

    @property
    def writes(self) -> Collection[str]:
        return [*self.changes, *filter(None, self.changes.values())]

    def lowered(self, *inputs: Schema) -> Select:
        changes = {_column(old, inputs[0]): new for old, new in self.changes.items()}
        renamed = [(changes.get(old, old), old) for old in {**inputs[0], **changes}]
        columns = tuple((new, Ref(old)) for new, old in renamed if new is not None)
        if not columns:
            raise Refused("drop would leave no column.")
        [(name, count)] = Counter(new for new, _ in columns).most_common(1)
        if count > 1:
            raise Refused(f"There is already a column {name!r}. Drop it first, or rename it too.")
        return Reshaped(self.child, columns, at=self.at)

    def schema(self, *inputs: Schema) -> Schema:
        return self.lowered(*inputs).schema(*inputs)

    def carried(self, schema: Schema) -> Mapping[str, str]:
        return self.lowered(schema).carried(schema)

    def kernel(self, schema: Schema) -> Kernel:
        return self.lowered(schema).kernel(schema)


class Rename(Reshaping):
    name = "rename"
    names: tuple[tuple[str, str], ...]
    """Each old name with its new one."""

    @property
    def changes(self) -> Mapping[str, str | None]:
        return dict(self.names)

    def shown(self) -> Iterable[object]:
        return (f"{new}={old}" for old, new in self.names)


class Drop(Reshaping):
    name = "drop"
    columns: tuple[str, ...]

    @property
    def changes(self) -> Mapping[str, str | None]:
        return dict.fromkeys(self.columns)

    def shown(self) -> Iterable[object]:
        return self.columns


def _column(name: str, schema: Schema) -> str:
    if (found := column_of(name, schema)) and len(found) >= len(name):
        return found
    if any(column.endswith(ANY_COLUMN) for column in schema):
        return name
    raise Refused(unknown("column", name, schema))
