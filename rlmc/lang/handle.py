"""`P`, the handle through which a program names its input."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rlmc.errors import Refused
from rlmc.ir.nodes import Scan
from rlmc.ir.regexes import compiled
from rlmc.lang.arguments import count_of
from rlmc.lang.builder import located, no_operator
from rlmc.lang.query import Query


@dataclass(frozen=True)
class Input:
    """Each method is a way to see the input as rows. Text rows have `file`, `line` and `offset`.

    >>> rlmc.run(lambda P: P["birds"].lines().count(), {"birds": ["owl", "wren"]}).value
    2
    """

    _parameters: Mapping[str, Any] = field(default_factory=dict)
    _name: str = ""

    def __getitem__(self, name: str) -> "Input":
        """One of several named inputs."""
        if not isinstance(name, str):
            raise TypeError(f"P[...] takes the name of an input, not {name!r}")
        return Input(self._parameters, name)

    @located
    def lines(self) -> Query:
        """One row for each line that is not blank.

        >>> rlmc.run(lambda P: P.lines().select("text", "line"), "owl\\n\\nwren").value
        [{'text': 'owl', 'line': 1}, {'text': 'wren', 'line': 3}]
        """
        return self._scan("lines")

    @located
    def chunks(self, tokens: int = 300, overlap: int = 0, at: str | None = None) -> Query:
        """Pieces cut at paragraph or sentence ends. None crosses a heading that matches `at`.

        >>> rlmc.run(lambda P: P.chunks(tokens=4).select("text"), "One owl. Two cats.").value
        [{'text': 'One owl.'}, {'text': 'Two cats.'}]
        """
        if count_of("overlap", overlap, least=0) >= count_of("tokens", tokens):
            raise Refused(f"overlap ({overlap}) must be less than tokens ({tokens}).")
        return self._scan("chunks", tokens, overlap, at and _pattern(at))

    @located
    def documents(self) -> Query:
        """One row for each file or list item.

        >>> rlmc.run(lambda P: P.documents().count(), ["An owl.", "A wren."]).value
        2
        """
        return self._scan("documents")

    @located
    def pages(self) -> Query:
        """One row for each page or slide: `text`, `file`, `page`.

        >>> numbers = lambda P: P.pages().select("page")
        >>> rlmc.run(numbers, rlmc.load("terms.pdf")).value  # doctest: +SKIP
        [{'page': 1}, {'page': 2}]
        """
        return self._scan("pages")

    @located
    def images(self) -> Query:
        """One row for each picture or PDF page: `image`, `file`, `page`. `{image}` shows it.

        >>> from PIL import Image
        >>> Image.new("RGB", (8, 8), "red").save("dot.png")
        >>> rlmc.run(lambda P: P.images(), rlmc.load("dot.png")).value
        [{'image': Image('dot.png'), 'file': 'dot.png', 'page': None}]
        """
        return self._scan("images")

    @located
    def rows(self) -> Query:
        """The rows of a table, with exactly its own columns.

        >>> rlmc.run(lambda P: P.rows(), [{"bird": "owl"}]).value
        [{'bird': 'owl'}]
        """
        return self._scan("rows")

    @located
    def grep(
        self, pattern: str, *, around: int = 0, ignore_case: bool = False, window: int | None = None
    ) -> Query:
        """Matching lines, with `around` lines or `window` characters on either side.

        With `around`, each matching line is a row. Windows that overlap are merged into one row.

        >>> rlmc.run(lambda P: P.grep("o.l").select("match"), ["an owl", "a wren"]).value
        [{'match': 'owl'}]
        >>> rlmc.run(lambda P: P.grep("[ce]", window=1).select("text"), "abcdefgh").value
        [{'text': 'bcdef'}]
        """
        lines = count_of("around", around, least=0)
        if window is not None:
            if lines:
                raise Refused("grep takes `around` lines or a `window` of characters, not both.")
            width = count_of("window", window, least=0)
            return self._scan("grep_windows", _pattern(pattern), width, ignore_case)
        return self._scan("grep", _pattern(pattern), lines, ignore_case)

    @located
    def search(self, query: str, k: int = 10) -> Query:
        """The `k` passages that best match the query, best first.

        >>> rlmc.run(lambda P: P.search("owls").select("text"), ["An owl.", "A wren."]).value
        [{'text': 'An owl.'}]
        """
        if not isinstance(query, str):
            raise Refused(f"A search's query is text, not {query!r:.100}.")
        return self._scan("search", query, count_of("k", k))

    @located
    def read(self, id: str | int, start: int = 0, end: int | None = None) -> Query:
        """One row: a store's document, or its characters from `start` up to `end`.

        >>> store = rlmc.Store("birds", embeddings=False)
        >>> _ = store.add([{"id": "a", "text": "An owl."}])
        >>> rlmc.run(lambda P: P.read("a", 3, 6).select("text"), store).value
        [{'text': 'owl'}]
        """
        last = None if end is None else count_of("end", end, least=0)
        return self._scan("read", id, count_of("start", start, least=0), last)

    if not TYPE_CHECKING:
        __getattr__ = no_operator

    def _scan(self, view: str, *arguments: Any) -> Query:
        return Query(Scan(self._name, view, arguments), self._parameters)


def _pattern(pattern: str) -> str:
    if not isinstance(pattern, str):
        raise Refused(f"A pattern is text, such as '(?i)error', not {pattern!r:.100}.")
    return compiled(pattern).pattern
