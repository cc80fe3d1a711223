"""A Chroma collection, reached with clear errors and with telemetry off."""

import urllib.request
from collections.abc import Callable, Iterator
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import parse_qsl, unquote, urlsplit

from rlmc.errors import Error, Refused, unknown
from rlmc.sources.extras import need

PAGE = 250  # records a request, which is within hosted Chroma's limit
_TIMEOUT = 10  # seconds to wait for a sign of life; Chroma's own client would wait for ever


class ChromaRecord(NamedTuple):
    id: str
    text: str
    metadata: dict[str, Any]


def records(found: dict[str, Any]) -> list[ChromaRecord]:
    blank = [None] * len(found["ids"])
    columns = found["ids"], found["documents"] or blank, found["metadatas"] or blank
    return [
        ChromaRecord(id, text or "", data or {}) for id, text, data in zip(*columns, strict=True)
    ]


class ChromaCollection:
    def __init__(self, place: Any) -> None:
        """`place` is an address, or a collection that the user has opened."""
        self._collection = None if isinstance(place, str) else place
        self.name: str = place if isinstance(place, str) else place.name
        if isinstance(place, str):
            self._connect(place)

    @property
    def exists(self) -> bool:
        return self._collection is not None

    def create(self) -> None:
        self._collection = self._collection or self._request(
            self._client.get_or_create_collection,
            self._title,
            embedding_function=None,
            configuration={"hnsw": {"space": "cosine"}},
        )

    def call(self, method: str, **arguments: Any) -> Any:
        if self._collection is None:
            names = [other.name for other in self._request(self._client.list_collections)]
            raise Refused(unknown("Chroma collection", self._title, names))
        return self._request(getattr(self._collection, method), **arguments)

    def get(self, **arguments: Any) -> list[ChromaRecord]:
        return records(self.call("get", **arguments))

    def scan(self, **arguments: Any) -> Iterator[ChromaRecord]:
        offset = 0
        while page := self.get(limit=PAGE, offset=offset, **arguments):
            yield from page
            if len(page) < PAGE:
                return
            offset += PAGE

    def _connect(self, address: str) -> None:
        parts = urlsplit(address)
        secure, options = parts.scheme.endswith("https"), dict(parse_qsl(parts.query))
        self._title = unquote(parts.path.strip("/"))
        if "@" in parts.netloc:
            raise Refused("To log in to Chroma, open the collection with chromadb, and pass that.")
        try:
            port = parts.port or (443 if secure else 8000)
        except ValueError:
            port = 0
        if not (port and parts.hostname and self._title) or options.keys() - {"tenant", "database"}:
            raise Refused(
                f"{address} is not a Chroma address. Write chroma://HOST:PORT/COLLECTION, "
                "followed if need be by ?tenant=NAME&database=NAME."
            )
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        chromadb = need("chromadb", "chroma", "A Chroma store")
        _check_alive(f"{'https' if secure else 'http'}://{host}:{port}")
        settings = chromadb.Settings(anonymized_telemetry=False)
        self._client = self._request(
            chromadb.HttpClient, host, port, secure, None, settings, **options
        )
        if self._title in [other.name for other in self._request(self._client.list_collections)]:
            self._collection = self._request(
                self._client.get_collection, self._title, embedding_function=None
            )

    def _request(self, request: Callable[..., Any], *values: Any, **arguments: Any) -> Any:
        try:
            return request(*values, **arguments)
        except Exception as error:  # the client raises Exception itself for a reply it cannot name
            cause = str(error)[:300] or type(error).__name__
            raise Error(f"Chroma failed on {self.name}: {cause}") from error


def _check_alive(server: str) -> None:
    try:
        urllib.request.urlopen(f"{server}/api/v2/heartbeat", timeout=_TIMEOUT).close()
    except (OSError, HTTPException, ValueError) as error:
        cause = error if isinstance(error, HTTPError) else getattr(error, "reason", error)
        raise Refused(
            f"No Chroma server answers at {server} ({cause}). "
            "Check the address, or start one with `chroma run`."
        ) from None
