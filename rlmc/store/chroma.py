"""A store in a Chroma collection, which may be one that the user already has."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from rlmc.errors import Refused
from rlmc.ir.rows import Row, Schema
from rlmc.notices import Memo, notice
from rlmc.sources.encoding import encodable
from rlmc.sources.keywords import Keywords, spaced, terms
from rlmc.store import ranking
from rlmc.store.backend import Backend, Embed, Progress, Totals, hit_row, schema_of, silent
from rlmc.store.chroma_client import PAGE, ChromaCollection, ChromaRecord, records
from rlmc.store.chroma_records import ChromaWriter, entry_of, passage_of
from rlmc.store.embedder import DIMENSIONS, Unavailable, Vectors, embedder
from rlmc.store.entries import Entry, Id

_SAMPLE = 1000  # records read to learn the columns and the size
_MOST_WORDS = 16
_SAME_MODEL = 0.85  # the least cosine between a stored vector and ours for the same text


class ChromaBackend(Backend):
    def __init__(self, place: Any, embeddings: bool | Embed | None) -> None:
        self._collection = ChromaCollection(place)
        self._embeddings = embeddings
        self._embeds = Memo[bool]()
        self.name = self._collection.name

    def totals(self) -> Totals:
        """The characters are estimated from a sample."""
        sample = self._sample()
        count = self._collection.call("count")
        later = self._collection.scan(where={"rlmc_offset": {"$gt": 0}}, include=[])
        characters = sum(len(record.text) for record in sample) * count // (len(sample) or 1)
        return Totals(count - sum(1 for _ in later), characters)

    def columns(self) -> Schema:
        rows = ({"id": entry.id, **entry.fields} for entry in map(entry_of, self._sample()))
        return schema_of((name, type(v).__name__) for row in rows for name, v in row.items())

    def stamps(self) -> dict[str, str]:
        found = self._collection.scan(where={"rlmc_stamped": True}, include=["metadatas"])
        return {record.metadata["rlmc_path"]: record.metadata["rlmc_stamp"] for record in found}

    @contextmanager
    def writing(self) -> Iterator[ChromaWriter]:
        if self._embeddings is False:
            raise Refused("Chroma stores nothing without embeddings, so they cannot be turned off.")
        self._collection.create()
        if problem := self._embedding_problem:
            raise Refused(f"Nothing was written to {self.name}: {problem}")
        writer = ChromaWriter(self._collection, self._embed)
        yield writer
        writer.flush()

    def refresh(self, progress: Progress = silent, rebuild: bool = False) -> None:
        if rebuild:
            raise Refused("Chroma keeps its own indexes, so there is nothing to rebuild.")

    def entries(self) -> Iterator[Entry]:
        for record in self._collection.scan():
            if not passage_of(record).offset:
                yield entry_of(record, self._blocks(record))

    def entry(self, id: Id) -> Entry | None:
        found = self._collection.get(ids=[str(id)])
        return entry_of(found[0], self._blocks(found[0])) if found else None

    def placed_hits(self, query: str, k: int, one_per_id: bool) -> list[Row]:
        """Chroma has no BM25. It supplies candidates, and they are scored here."""
        if not query.strip() or not k:
            return []
        depth = max(2 * k, ranking.DEPTH)
        while True:
            near = self._nearest(query, depth) if self._embeds.get(None, self._can_embed) else []
            groups = [[record for record, _ in near], *self._containing(query, depth)]
            pool = list({record.id: record for group in groups for record in group}.values())
            keywords = Keywords()
            keywords.change(enumerate(record.text for record in pool))
            cosines = {number: cosine for number, (_, cosine) in enumerate(near)}
            scores = ranking.fused(keywords.scores(query, len(pool)), cosines)
            found: dict[object, Row] = {}
            for number, score in ranking.best_first(scores):
                row = hit_row(entry_of(pool[number]), passage_of(pool[number]), score)
                found.setdefault(row["id"] if one_per_id else number, row)
            if len(found) >= k or max(map(len, groups)) < depth:
                return list(found.values())[:k]
            depth *= 8

    def close(self) -> None:
        """The client shares its connections with any others that the user has."""

    def _sample(self) -> list[ChromaRecord]:
        return list(islice(self._collection.scan(), _SAMPLE))

    def _blocks(self, first: ChromaRecord) -> Iterator[str]:
        if first.metadata.get("rlmc_passages", 1) == 1:
            yield first.text
            return
        parts = map(passage_of, self._collection.scan(where={"rlmc_id": first.id}))
        yield from (passage.text for passage in sorted(parts, key=lambda part: part.offset))

    def _nearest(self, query: str, depth: int) -> list[tuple[ChromaRecord, float]]:
        """The cosines are worked out here, as the collection may measure distance another way."""
        wanted = self._embed([encodable(query)])
        found = self._collection.call(
            "query",
            query_embeddings=wanted,
            n_results=depth,
            include=["documents", "metadatas", "embeddings"],
        )
        near = records({name: found[name][0] for name in ("ids", "documents", "metadatas")})
        cosines = (_cosine(wanted[0], vector) for vector in found["embeddings"][0])
        return [pair for pair in zip(near, cosines, strict=True) if pair[0].text.strip()]

    def _containing(self, query: str, depth: int) -> Iterator[list[ChromaRecord]]:
        """Records with any of the query's words. Those with a rare word are all among them."""
        wanted, stems = set(terms(query)), set()
        for word in re.findall(r"[^\W_]+", spaced(query).lower()):
            for term in wanted.intersection(terms(word)):
                stem = term.removesuffix("i")  # the stem of "happy" is "happi"
                stems.add(stem if len(stem) > 2 and word.startswith(stem) else word)
        for stem in sorted(stems, key=lambda stem: (-len(stem), stem))[:_MOST_WORDS]:
            found = self._collection.scan(where_document={"$regex": f"(?i){stem}"})
            yield list(islice(found, depth))

    def _embed(self, texts: list[str]) -> Vectors:
        if callable(self._embeddings):
            return self._checked(self._embeddings(texts), len(texts))
        vectors = embedder().many(texts)
        vectors[~vectors.any(axis=1), 0] = 1  # a blank text's vector still needs a direction
        return vectors

    def _checked(self, given: Any, count: int) -> Vectors:
        """Chroma would refuse these only after the records that they replace had been removed."""
        try:
            vectors = np.asarray(given, np.float32)
        except (TypeError, ValueError):
            vectors = np.empty(0, np.float32)
        if vectors.ndim != 2 or len(vectors) != count or not np.isfinite(vectors).all():
            raise Refused(f"embeddings must give a vector of numbers for each text: {given!r:.60}")
        stored = self._collection.call("get", limit=1, include=["embeddings"])["embeddings"]
        if len(stored) and len(stored[0]) != vectors.shape[1]:
            raise Refused(
                f"embeddings gives vectors of {vectors.shape[1]} numbers, but those in {self.name} "
                f"have {len(stored[0])}."
            )
        return vectors

    def _can_embed(self) -> bool:
        problem = None if self._embeddings is False else self._embedding_problem
        if problem and self._embeddings:
            raise Refused(f"{self.name} cannot be searched by meaning: {problem}")
        if problem:
            notice(f"{self.name} is searched by keyword only: {problem}")
        return self._embeddings is not False and not problem

    @cached_property
    def _embedding_problem(self) -> str | None:
        """Vectors from two models can be compared without any error, and the result is noise."""
        found = self._collection.call(
            "get", limit=PAGE, include=["documents", "metadatas", "embeddings"]
        )
        stored = list(zip(records(found), found["embeddings"], strict=True))
        for record, _ in stored:
            entry_of(record)  # refuses a newer format
        # Short texts, as other tools cut off long ones before they embed them.
        samples = sorted((p for p in stored if p[0].text.strip()), key=lambda p: len(p[0].text))[:3]
        try:
            same = callable(self._embeddings) or not stored or len(stored[0][1]) == DIMENSIONS
            if same and samples and not callable(self._embeddings):
                ours = self._embed([record.text[:1000] for record, _ in samples])
                same = max(map(_cosine, ours, (vector for _, vector in samples))) > _SAME_MODEL
        except Unavailable as error:
            return str(error)
        if same:
            return None
        return (
            "its vectors come from another model than all-MiniLM-L6-v2. To use that model, pass "
            "rlmc.Store a function from texts to vectors as embeddings=."
        )


def _cosine(one: Any, other: Any) -> float:
    return float(np.dot(one, other) / (np.linalg.norm(one) * np.linalg.norm(other) or 1))
