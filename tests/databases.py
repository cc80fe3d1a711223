"""Fixtures for an empty SQLite, DuckDB or PostgreSQL database."""

import pytest
import sqlalchemy as sa

from tests.postgres import INITDB, postgres


class Scratch:
    """Calling it runs statements without rlmc, and gives the last one's rows."""

    def __init__(self, url):
        self.url, self.dialect = url, url.partition(":")[0]

    def connect(self):
        return sa.create_engine(self.url, poolclass=sa.NullPool).connect()

    def __call__(self, *statements):
        with self.connect() as connection:
            for statement in statements:
                found = connection.exec_driver_sql(
                    statement, execution_options={"no_parameters": True}
                )
            rows = [tuple(row) for row in found] if found.returns_rows else None
            connection.commit()
        return rows


@pytest.fixture(scope="session")
def postgres_server():
    if not INITDB:
        pytest.skip("needs PostgreSQL")
    with postgres() as url:
        yield url


@pytest.fixture
def pg(postgres_server):
    """One database serves every test, since a new one is hundreds of files."""
    pg = Scratch(postgres_server + "postgres")
    schemas = pg("select nspname from pg_namespace where nspname !~ '^(pg_|information_schema)'")
    pg(*(f"drop schema {name} cascade" for (name,) in schemas), "create schema public")
    pg("grant usage on schema public to public")
    return pg


@pytest.fixture
def sqlite(tmp_path):
    return Scratch(f"sqlite:///{tmp_path}/shop.db")


@pytest.fixture
def duck(tmp_path):
    return Scratch(f"duckdb:///{tmp_path}/shop.duckdb")


@pytest.fixture(params=["sqlite", "duck", "pg"])
def db(request):
    return request.getfixturevalue(request.param)
