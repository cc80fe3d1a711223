"""Model requests and file reading on Dask workers. The ledger and the cache stay here."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any, Self

from rlmc.models.endpoint import Endpoint
from rlmc.runtime import loop
from rlmc.runtime.cluster.connection import ClusterConnection
from rlmc.runtime.cluster.engine import engine_for
from rlmc.runtime.cluster.files import RemoteFiles
from rlmc.sources.files import Files
from rlmc.sources.source import Source


class Cluster:
    def __init__(self, cluster: Any, note: Callable[[str], None]) -> None:
        connection = self._connection = ClusterConnection(cluster, note)
        self._remote: dict[Files, Source] = {}
        # Planning connects to read files. If the run is then refused, __aexit__ never runs.
        weakref.finalize(
            self, lambda: connection.is_open and loop.start(connection.close())
        ).atexit = False

    async def __aenter__(self) -> Self:
        await self._connection.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.close()

    def adopt(self, endpoint: Endpoint) -> None:
        """From now on, the workers make this endpoint's attempts."""
        endpoint.engine = engine_for(self._connection, endpoint)

    def sources(self, sources: Mapping[str, Source]) -> dict[str, Source]:
        return {name: self._source(source) for name, source in sources.items()}

    def _source(self, source: Source) -> Source:
        if type(source) is not Files or not source.files:
            return source
        if any(file.is_temporary for file in source.files):
            return source
        return self._remote.setdefault(source, RemoteFiles(source, self._connection))
