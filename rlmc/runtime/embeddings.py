"""Embeddings for matching and for classifiers, from the store's model, cached as answers are."""

import asyncio
import base64
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rlmc.ir import nodes
from rlmc.runtime.cache import key_of
from rlmc.runtime.ledger import Stop
from rlmc.runtime.session import Session

if TYPE_CHECKING:
    from rlmc.models.similarity import Embed

VERSION = 1
"""Of a cached vector: little-endian 16-bit floats, in base64."""
_TEXTS_AT_ONCE = 128


async def embedding(node: nodes.Matching, session: Session) -> "Embed | None":
    return await cached_embedding(session) if node.similar == "meaning" else None


async def cached_embedding(session: Session) -> "Embed":
    """A function for a thread to call. It raises Stop in a halted run."""
    import numpy as np

    from rlmc.store.embedder import DIMENSIONS, MODEL, embedder

    model = await asyncio.to_thread(embedder)  # now, since its download may fail
    cache, digest = session.cache, f"vectors {VERSION} {MODEL}"

    def embed(texts: Sequence[str]) -> Any:
        vectors = np.empty((len(texts), DIMENSIONS), np.float32)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = texts[start : start + _TEXTS_AT_ONCE]
            keys = [key_of([text]) for text in some]
            known = cache.get(digest, keys)
            if new := {key: text for key, text in zip(keys, some, strict=True) if key not in known}:
                if reason := session.gateway.halted:
                    raise Stop(reason)
                made = model.many(list(new.values())).astype("<f2")
                stored = [base64.b64encode(vector.tobytes()).decode() for vector in made]
                cache.put(digest, MODEL, entries := list(zip(new, stored, strict=True)))
                known.update(entries)
            # New vectors are read back too, so that a run from the cache finds the same rows.
            for at, key in enumerate(keys, start):
                vectors[at] = np.frombuffer(base64.b64decode(known[key]), "<f2")
        return vectors

    return embed
