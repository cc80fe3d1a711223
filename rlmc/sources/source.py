"""What every input offers to a program."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rlmc.ir.rows import Row, Schema


@dataclass(frozen=True)
class Table:
    """One view of a source. Each call of `read` streams its rows from the start."""

    schema: Schema
    read: Callable[[], Iterator[Row]]
    count: int | None = None
    """The number of rows, if that is known without reading them."""


class Source(ABC):
    """An input bound to `P`. Its methods are the views that `P` has in a program."""

    @property
    @abstractmethod
    def size(self) -> int:
        """Roughly how many characters there are, found without reading them."""

    @abstractmethod
    def lines(self) -> Table: ...

    @abstractmethod
    def chunks(self, tokens: int, overlap: int, at: str | None) -> Table: ...

    @abstractmethod
    def documents(self) -> Table: ...

    @abstractmethod
    def rows(self) -> Table: ...

    @abstractmethod
    def grep(self, pattern: str, around: int, ignore_case: bool) -> Table: ...

    @abstractmethod
    def search(self, query: str, k: int) -> Table: ...
