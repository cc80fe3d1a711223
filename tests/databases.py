"""Fixtures for an empty SQLite, DuckDB or PostgreSQL database."""

import uuid

import pytest
import sqlalchemy as sa

from tests.postgres import INITDB, postgres


class Scratch:
    """Calling it runs statements without rlmc, and gives the last one's rows."""

    def __init__(self, url):
        self.url, self.dialect = url, url.partition(":")[0]

    def connect(self, **options):
        return sa.create_engine(self.url, poolclass=sa.NullPool, **options).connect()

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
    name = f"db_{uuid.uuid4().hex}"
    with Scratch(postgres_server + "postgres").connect(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql(f"create database {name}")
    return Scratch(postgres_server + name)


@pytest.fixture
def sqlite(tmp_path):
    return Scratch(f"sqlite:///{tmp_path}/shop.db")


@pytest.fixture
def duck(tmp_path):
    return Scratch(f"duckdb:///{tmp_path}/shop.duckdb")


@pytest.fixture(params=["sqlite", "duck", "pg"])
def db(request):
    return request.getfixturevalue(request.param)
