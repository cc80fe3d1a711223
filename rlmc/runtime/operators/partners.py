"""The right side of a join, set aside so that each left row can find its partners."""

import functools
import re
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

from rlmc.ir import nodes
from rlmc.ir.columns import prefixed
from rlmc.ir.rows import Row
from rlmc.ir.terms import operand
from rlmc.planner.encoders import ROW_ERRORS, Encoder, join_keyers
from rlmc.runtime.operators.doubt import Doubt
from rlmc.runtime.outcomes import Batch, Missing, Stream
from rlmc.runtime.run import Run, consume, failure, guarded
from rlmc.runtime.streams import Reader

if TYPE_CHECKING:
    from rlmc.models.similarity import Embed, Neighbours

_SPARE_CANDIDATES = 4  # times k, so that enough are left when `on` has rejected some
# Finds a blank text among the parts of a row's `identity`.
_BLANK_PART = re.compile(r"(?:^\[|, )'(?: |\\[nrt])*'(?:,|\]$)")

Side = tuple[Row, str | None, int]
"""A right row with its columns prefixed, the text that a model is sent for it, and its position."""

Search = tuple[Sequence[int], Any]
"""For a left text: the nearest right texts by number, and its own embedding."""


class Partners:
    def __init__(
        self,
        node: nodes.Pairing,
        run: Run,
        encoders: Sequence[Encoder],
        embed: "Embed | None" = None,
    ) -> None:
        schemas = run.plan.catalog.inputs(node)
        self.encoders, self.widest, self.count = encoders, 0, 0
        self._node, self._run, self._spool = node, run, run.spool()
        self.keys = join_keyers(node, *schemas)
        self._doubt = Doubt(run, node.right, [key for _, key in node.equal], self.keys[1])
        self._on = node.on and operand(node.on, nodes.both_sides(*schemas)).evaluate
        self._k: int = getattr(node, "candidates", None) or 0
        self._hashed, self._embed = bool(node.equal), embed
        self._texts: dict[str, int] = {}
        self.untested: set[int] = set()
        """The right rows on which `on` has failed, if the join says which are unmatched."""

    async def open(self, left: Stream, right: Stream) -> AsyncGenerator[Batch, None]:
        """The left batches, once the right side is in. Both sides start work together."""
        reader = Reader(left)
        first = self._run.start(reader.take(1))
        yield (gaps := await consume(right, self._take))
        self._doubt.add(gaps)
        yield await first
        async for batch in reader.rest():
            yield batch

    def __iter__(self) -> Iterator[Side]:
        return iter(self._spool)

    def are_known(self, row: Row) -> bool:
        """Whether no right row that is missing could be a partner of this one."""
        return not self._doubt or (key := self.keys[0](row)) is None or not self._doubt.rows(key)

    def exist(self, row: Row, failures: list[Missing]) -> bool:
        if self._on:
            return any(self.each(row, failures))
        for _, key in guarded(self.keys[0], [row], "join", failures):
            if self._spool.has(key):
                self._note_blank(key)
                return True
        return False

    def each(self, row: Row, failures: list[Missing]) -> Iterator[Side]:
        """A key's rows may be too many to hold."""
        for _, key in guarded(self.keys[0], [row], "join", failures):
            width = 0
            for piece in self._spool.pieces(key):
                self._note_blank(key)
                self.widest = max(self.widest, width := width + len(piece))
                yield from self._allowed(row, piece, failures)

    def texts(self, key: str) -> list[str]:
        """Those of all the right rows with this key, whatever `on` says of them."""
        return [text for piece in self._spool.pieces(key) for _, text, _ in piece if text]

    def search(self, texts: Sequence[str | None]) -> dict[str, Search]:
        """The slow part of finding candidates, for a thread. Raises Stop if the run is halted."""
        if not (distinct := list(dict.fromkeys(filter(None, texts)))):
            return {}
        k = self._k * _SPARE_CANDIDATES if self._on else self._k
        embeddings = self._neighbours.embedded(distinct)
        nearest = repeat([]) if self._hashed else self._neighbours.nearest(distinct, k, embeddings)
        return dict(zip(distinct, zip(nearest, embeddings, strict=False), strict=True))

    def candidates(
        self, row: Row, text: str, search: Search, failures: list[Missing]
    ) -> list[Side]:
        """Of the partners that `on` allows, those with the k most similar texts, nearest first."""
        near, embedding = search
        best = [at for at in near if any(self._allowed(row, self._by_text[at], []))][: self._k]
        if len(best) == self._k or not (self._on or self._hashed):
            chosen = [side for at in best for side in self._by_text[at]]
            return list(self._allowed(row, chosen, failures))
        allowed: dict[int, list[Side]] = defaultdict(list)
        for side in self.each(row, failures):
            if side[1]:
                allowed[self._texts[side[1]]].append(side)
        best = self._neighbours.nearest_among(text, embedding, sorted(allowed), self._k)
        return [side for at in best for side in allowed[at]]

    @functools.cached_property
    def _neighbours(self) -> "Neighbours":
        from rlmc.models.similarity import Neighbours

        return Neighbours(list(self._texts), self._embed)

    @functools.cached_property
    def _by_text(self) -> list[list[Side]]:
        """With no hash keys: for each text, its rows."""
        sides: list[list[Side]] = [[] for _ in self._texts]
        for side in self:
            if side[1]:
                sides[self._texts[side[1]]].append(side)
        return sides

    def _take(self, batch: Batch) -> list[Missing]:
        failures: list[Missing] = []
        entries = []
        for row, key in guarded(self.keys[1], batch, "join", failures):
            text = self.encoders[1](row)
            if self._k and text:
                self._texts.setdefault(text, len(self._texts))
            entries.append(((key,), (prefixed("right", row), text, self.count)))
            self.count += 1
        self._spool.add(entries)
        return failures

    def _allowed(self, row: Row, others: list[Side], failures: list[Missing]) -> Iterator[Side]:
        if not self._on:
            yield from others
            return
        mine = prefixed("left", row)
        for other in others:
            try:
                if self._on(pair := mine | other[0]):
                    yield other
            except ROW_ERRORS as error:
                failures.append(failure(pair, "join", error))
                if "right" in self._node.kind.unmatched:
                    self.untested.add(other[2])

    def _note_blank(self, key: str | None) -> None:
        if key and _BLANK_PART.search(key):
            self._run.note(
                f"{self._node.at}: {self._node.name} paired rows whose keys are blank. To leave "
                "them out, filter a side first, as in where(\"key.strip() != ''\")."
            )
