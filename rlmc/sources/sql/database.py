"""A database's address, and transactions on it whose errors are safe to show."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rlmc.errors import Error, Refused
from rlmc.secret_names import SECRET_PARAMETER
from rlmc.sources.sql import file_dialect, is_url

PATIENCE_SECONDS = 30  # to connect, and for another program's lock to be released
_DRIVERS = {
    "duckdb": "duckdb duckdb-engine",
    "psycopg": "'psycopg[binary]'",
    "psycopg2": "psycopg2-binary",
    "mysqldb": "mysqlclient",
    "mysqlconnector": "mysql-connector-python",
    "mariadbconnector": "mariadb",
}
_BEGIN_READING = {
    "sqlite": ["PRAGMA query_only = ON", "BEGIN"],
    "duckdb": ["ROLLBACK", "BEGIN TRANSACTION READ ONLY"],
    "postgresql": ["SET TRANSACTION READ ONLY"],
}
_BEGIN_WRITING = {
    "sqlite": ["BEGIN IMMEDIATE"],  # its driver would leave CREATE and DROP outside
    "postgresql": ["SELECT set_config('lock_timeout', '{seconds}s', true)"],
}


class SqlDatabase:
    def __init__(self, place: str) -> None:
        """`place` is a SQLAlchemy URL, or the path of a SQLite or DuckDB file."""
        given = is_url(place)
        url = _parse(place) if given else sa.URL.create(file_dialect(place) or "", database=place)
        self.dialect = url.get_backend_name()
        self.name = url.set(query={}).render_as_string() if given else place
        """With no password."""
        self.path: Path | None = None
        if self.dialect in ("sqlite", "duckdb"):
            if url.host:
                raise Refused(f"A file's URL has three slashes, as in {self.dialect}:///FILE.")
            if url.database and not url.database.startswith((":memory:", "file:", "md:")):
                self.path = Path(os.path.abspath(os.path.expanduser(url.database)))
                url = url.set(database=str(self.path))
        self._url = url

    def __repr__(self) -> str:
        return f"<database {self.name}>"

    @property
    def is_in_memory(self) -> bool:
        return self.dialect in ("sqlite", "duckdb") and self._url.database in (None, "", ":memory:")

    @contextmanager
    def transaction(
        self, failure: Callable[[str], Error], writes: bool = False
    ) -> Iterator[sa.Connection]:
        """It is rolled back unless the caller commits. `failure` makes an error of a cause."""
        engine, opening = self._engine(writes), _BEGIN_WRITING if writes else _BEGIN_READING
        try:
            with engine.connect() as connection:
                for statement in opening.get(self.dialect, ()):
                    connection.exec_driver_sql(statement.format(seconds=PATIENCE_SECONDS))
                yield connection
        except (sa.exc.SQLAlchemyError, ArithmeticError, TypeError, ValueError) as error:
            cause = self._cause(error)
        else:
            return
        raise failure(cause) from None

    def _engine(self, writes: bool) -> sa.Engine:
        options: dict[str, Any] = {"poolclass": sa.NullPool}
        try:
            if self._url.get_dialect().is_async:
                raise Refused(f"{self._url.drivername} is an async driver. Use {self.dialect}://.")
            if self.dialect == "sqlite":
                options["connect_args"] = {"isolation_level": None, "timeout": PATIENCE_SECONDS}
            elif "psycopg" in self._url.get_driver_name():
                seconds = self._url.query.get("connect_timeout", PATIENCE_SECONDS)
                options["connect_args"] = {"connect_timeout": seconds}
            engine = sa.create_engine(self._url, **options)
            if self.dialect == "duckdb":
                sa.event.listen(engine, "do_connect", lambda *_: _connect_duckdb(self._url, writes))
            return engine
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            raise Refused(self._no_driver(error)) from None
        except (sa.exc.ArgumentError, TypeError, ValueError) as error:
            raise Refused(f"Cannot use {self.name}: {self._cause(error)}.") from None

    def _no_driver(self, error: Exception) -> str:
        if self.dialect != "duckdb" and not isinstance(error, ImportError):
            return (
                f"SQLAlchemy has no dialect called {self._url.drivername!r}. Check the spelling, "
                "or install the package that your database's maker gives for SQLAlchemy."
            )
        driver = "duckdb" if self.dialect == "duckdb" else self._url.get_driver_name()
        extra = " (or rlmc's extra 'sql')" if driver in ("duckdb", "psycopg") else ""
        return f"{self.name} needs a driver. Run: pip install {_DRIVERS.get(driver, driver)}{extra}"

    def _cause(self, error: Exception) -> str:
        """The driver's own words, without the statement and its values."""
        if isinstance(error, sa.exc.NoSuchTableError):
            return f"there is no table {error}"
        said = str(getattr(error, "orig", None) or error)
        named = [v for k, v in self._url.normalized_query.items() if SECRET_PARAMETER.search(k)]
        for secret in filter(None, [self._url.password, *(v for values in named for v in values)]):
            said = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", said)
        said = re.split(r"\n\s*LINE \d+:", said)[0]
        return " ".join(said.split())[:400].rstrip(".")


def _connect_duckdb(url: sa.URL, writes: bool) -> Any:
    """A process can open a file with one configuration only, and the user may have it open. So
    this tries DuckDB's defaults first. None leaves it to the dialect, which has its own."""
    import duckdb
    from duckdb_engine import ConnectionWrapper

    path, config = url.database or ":memory:", dict[str, Any](url.query)
    for read_only in [False] if writes else [False, True]:
        with suppress(duckdb.Error):
            return ConnectionWrapper(duckdb.connect(path, read_only=read_only, config=config))
    return None


def _parse(text: str) -> sa.URL:
    text = re.sub(r"^postgres(?=[:+])", "postgresql", text.strip())  # as many hosts give it
    try:
        url = sa.make_url(text)
        # With a stray @ or /, part of the password would be taken for the host, and shown.
        if "@" not in f"{url.host}{url.host and url.database}":
            return url
    except (sa.exc.ArgumentError, ValueError):
        pass
    raise Refused(
        "That database URL cannot be read. Write DIALECT://USER:PASSWORD@HOST:PORT/NAME, with "
        "%40 for an @ in the password, %2F for a / and %25 for a %."
    )
