"""How entries are written as Chroma records, and read back from anyone's.

Each passage is a record. The first has the entry's own id, so a short document looks to other tools
like any record of theirs. What rlmc needs besides is metadata that starts with `rlmc_`.
"""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rlmc.errors import Refused
from rlmc.sources.encoding import encodable
from rlmc.sources.records import batched
from rlmc.store.backend import Embed, EntryWriter, IndexedFile
from rlmc.store.chroma_client import PAGE, ChromaCollection, ChromaRecord
from rlmc.store.entries import Entry, Id, Passage, passages_of

FORMAT = 1


def entry_of(record: ChromaRecord, blocks: Iterable[str] = ()) -> Entry:
    data = record.metadata
    if data.get("rlmc_format", FORMAT) > FORMAT:
        raise Refused("A newer rlmc wrote to this Chroma collection. Upgrade rlmc to open it.")
    fields = {k: v for k, v in sorted(data.items()) if not k.startswith("rlmc_")}
    fields |= json.loads(data.get("rlmc_fields", "{}"))
    fields = {f"given_{k}" if k in ("id", "text") else k: v for k, v in fields.items()}
    key = data.get("rlmc_id", record.id)
    return Entry(
        int(key) if data.get("rlmc_number") else key, blocks, fields, data.get("rlmc_file")
    )


def passage_of(record: ChromaRecord) -> Passage:
    data = record.metadata
    return Passage(record.text, data.get("rlmc_line", 1), data.get("rlmc_offset", 0))


def _records(id: Id, entry: Entry, origin: IndexedFile | None) -> list[ChromaRecord]:
    passages = list(passages_of(entry))
    plain = {name: value for name, value in entry.fields.items() if _is_plain(name, value)}
    rest = {name: value for name, value in entry.fields.items() if name not in plain}
    own = {
        "rlmc_format": FORMAT,
        "rlmc_id": str(id),
        "rlmc_number": isinstance(id, int),
        "rlmc_passages": len(passages),
        "rlmc_fields": json.dumps(rest) if rest else None,
        "rlmc_file": entry.file,
        "rlmc_path": origin and origin.path,
    }
    shared = plain | {name: value for name, value in own.items() if value is not None}
    return [
        ChromaRecord(
            f"{id}@rlmc:{offset}" if offset else str(id),
            encodable(text),
            shared | {"rlmc_line": line, "rlmc_offset": offset},
        )
        for text, line, offset in passages
    ]


def _is_plain(name: str, value: Any) -> bool:
    """Whether Chroma can hold a field as it is, which lets the user filter on it there."""
    fits = abs(value) < 2**53 if isinstance(value, int | float) else isinstance(value, str)
    return fits and bool(name) and not name.startswith(("rlmc_", "chroma:", "#", "$"))


class ChromaWriter(EntryWriter):
    """Chroma has no transactions. So nothing is removed until its replacement has been embedded,
    and a file's stamp is written last: a file that was cut short is then taken again."""

    def __init__(self, collection: ChromaCollection, embed: Embed) -> None:
        self._collection, self._embed = collection, embed
        self._waiting: dict[str, list[ChromaRecord]] = {}
        self._replaced = ""

    def put(self, entry: Entry, origin: IndexedFile | None = None) -> Id:
        id = uuid.uuid4().hex if entry.id is None else entry.id
        if str(id) in self._waiting:
            raise Refused(f"Chroma's ids are text, so it cannot hold both {id} and '{id}'.")
        self._waiting[str(id)] = _records(id, entry, origin)
        if not self._replaced and len(self._waiting) >= PAGE:
            self.flush()
        return id

    def flush(self) -> None:
        waiting, self._waiting = self._waiting, {}
        new = [record for group in waiting.values() for record in group]
        batches = [(batch, self._embed([r.text for r in batch])) for batch in batched(new, PAGE)]
        if self._replaced:
            self.forget(self._replaced)
        for ids in batched(waiting, PAGE):
            self._delete(ids)
        for batch, vectors in batches:
            ids, texts, metadatas = map(list, zip(*batch, strict=True))
            self._collection.call(
                "add", ids=ids, documents=texts, metadatas=metadatas, embeddings=vectors
            )

    def remove(self, id: Id) -> bool:
        found = self.holder(id) is not None
        self._delete([str(id)])
        return found

    def holder(self, id: Id) -> str | None:
        if str(id) in self._waiting:
            return self._replaced
        for record in self._collection.get(ids=[str(id)], include=["metadatas"]):
            path: str = record.metadata.get("rlmc_path", "")
            return None if path and path == self._replaced else path
        return None

    @contextmanager
    def replacing(self, origin: IndexedFile) -> Iterator[None]:
        self._replaced = origin.path
        try:
            yield
            self.flush()
            self.stamp(origin)
        finally:
            self._waiting, self._replaced = {}, ""

    def stamp(self, origin: IndexedFile) -> None:
        for record in self._collection.get(where={"rlmc_path": origin.path}, limit=1, include=[]):
            stamp = {"rlmc_stamp": origin.stamp, "rlmc_stamped": True}
            self._collection.call("update", ids=[record.id], metadatas=[stamp])

    def forget(self, path: str) -> None:
        self._collection.call("delete", where={"rlmc_path": path})

    def _delete(self, ids: list[str]) -> None:
        self._collection.call("delete", where={"rlmc_id": {"$in": ids}})
        self._collection.call("delete", ids=ids)
