"""What every input offers to a program."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from rlmc.errors import Refused
from rlmc.ir.rows import Row, Schema

NO_IMAGES = (
    "P.images() reads picture files and PDFs, and this input has none. If a column holds their "
    'paths, use P.rows().derive(image="image(COLUMN)").'
)


@dataclass(frozen=True)
class Table:
    """One view of a source. Each call of `read` streams its rows from the start."""

    schema: Schema
    read: Callable[[], Iterator[Row]]
    count: int | None = None
    """The number of rows, if that is known without reading them."""
    origins: Schema = field(default_factory=dict)
    """Columns such as `file` and `page`, which the rows hold only if a program names them."""
    read_columns: Callable[[Collection[str]], Iterator[Row]] | None = None
    """`read`, given the columns that are needed. Rows hold those, and no other of the origins."""
    lines: Callable[[], Iterator[int]] | None = None
    """The line on which each row starts, for a table that is one CSV file or one sheet."""
    is_inferred: bool = False
    """Whether the file held cells of text, from which the columns' types were worked out."""

    @classmethod
    def with_origins(
        cls,
        schema: Schema,
        origins: Schema,
        read: Callable[[list[str]], Iterator[Row]],
        count: int | None = None,
    ) -> "Table":
        """`read` is given the origins to add. A column of the data's own hides an origin."""
        origins = {name: kind for name, kind in origins.items() if name not in schema}
        return cls(
            schema,
            lambda: read([]),
            count,
            origins,
            lambda columns: read([name for name in origins if name in columns]),
        )

    def read_with(self, origins: Collection[str]) -> Iterator[Row]:
        """Every column of the schema, and these origins."""
        if origins and self.read_columns:
            return self.read_columns([*self.schema, *origins])
        return self.read()


class Source(ABC):
    """An input bound to `P`. Its methods are the views that `P` has in a program."""

    @property
    @abstractmethod
    def size(self) -> int:
        """Roughly how many characters there are, found without reading them."""

    @property
    def kind(self) -> str:
        """`table` if `rows` is the natural view, else `text` or `store`."""
        return "text"

    def describe(self) -> str:
        """The shape in a few words, with none of the data."""
        return f"about {self.size:,} characters"

    def text(self) -> str:
        """Everything as one string, with a line break between documents."""
        return "\n".join(row["text"] for row in self.documents().read())

    def read(self, id: str | int, start: int, end: int | None) -> Table:
        raise Refused("P.read(id) needs a store. Make one with `rlmc index`, or use P.documents().")

    def images(self) -> Table:
        raise Refused(NO_IMAGES)

    @abstractmethod
    def lines(self) -> Table: ...

    @abstractmethod
    def chunks(self, tokens: int, overlap: int, at: str | None) -> Table: ...

    @abstractmethod
    def documents(self) -> Table: ...

    @abstractmethod
    def pages(self) -> Table: ...

    @abstractmethod
    def rows(self) -> Table: ...

    @abstractmethod
    def grep(self, pattern: str, around: int, ignore_case: bool) -> Table: ...

    @abstractmethod
    def grep_windows(self, pattern: str, width: int, ignore_case: bool) -> Table: ...

    @abstractmethod
    def search(self, query: str, k: int) -> Table: ...
