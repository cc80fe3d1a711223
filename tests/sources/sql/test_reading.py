import json
import pickle
import socket
import sqlite3
import sys
import threading
import time
import traceback
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Literal
from uuid import UUID

import pytest
import sqlalchemy as sa

import rlmc
from rlmc.sources.tempfiles import TempFile
from rlmc.testing import fake_model
from tests.postgres import PASSWORD

TICKETS = (
    "create table tickets (id integer primary key, body text, secret text)",
    "insert into tickets values (1, 'Charged twice.', 'a'), (2, 'No parcel.', 'b')",
)
NUMBERS = (
    "create table numbers (n integer primary key, note text)",
    "with recursive s(n) as (select 1 union all select n + 1 from s where n < 6000)"
    " insert into numbers select n, 'old' from s",
)
RULES = {"Team?": lambda body: "billing" if "Charged" in body else "delivery"}


def rows(place, **options):
    return rlmc.run(lambda P: P.rows(), rlmc.load(place, **options)).value


def route(P):
    return P.rows().map_llm("Team? {body}", team=Literal["billing", "delivery"])


def test_a_table_a_view_and_a_query(db):
    db(*TICKETS, "create view late as select id from tickets where id > 1")
    assert rows(db.url, table="tickets")[1] == {"id": 2, "body": "No parcel.", "secret": "b"}
    assert rows(db.url, table="late") == [{"id": 2}]
    query = "select id as n, ':a' as b from tickets where body like '%.' order by id desc; -- end"
    assert rows(db.url, sql=query) == [{"n": 2, "b": ":a"}, {"n": 1, "b": ":a"}]


def test_values_keep_their_types(db):
    db(
        "create table t (i bigint, f double precision, b boolean, d date, t timestamp, j json)",
        "insert into t values (9007199254740993, 1.5, true, '2024-05-01', '2024-05-01 10:30:00',"
        """ '{"a": [1]}'), (null, null, null, null, null, '"12"')""",
    )
    at = datetime(2024, 5, 1, 10, 30)
    first, second = rows(db.url)
    assert first == {"i": 2**53 + 1, "f": 1.5, "b": True, "d": at.date(), "t": at, "j": {"a": [1]}}
    assert first["b"] is True and second == dict.fromkeys(first) | {"j": "12"}
    years = rlmc.run(lambda P: P.rows().where("b").select(y="d.year"), rlmc.load(db.url))
    assert years.value == [{"y": 2024}]
    with pytest.raises(rlmc.Refused, match="lower"):  # the checker knows the columns' types
        rlmc.run(lambda P: P.rows().select(x="i.lower()"), rlmc.load(db.url))


@pytest.mark.parametrize("db", ["duck", "pg"], indirect=True)
def test_types_that_sqlite_lacks(db):
    db(
        "create type mood as enum ('sad', 'glad')",
        "create table t (m mood, d numeric(20, 2), l int[], u uuid, z timestamptz, b bytea,"
        " f real)",
        "insert into t values ('sad', 123456789012345678.91, array[1, 2],"
        " '00000000-0000-0000-0000-000000000001', '2024-05-01 12:00+02', 'ab', 'NaN')",
    )
    z, d = datetime(2024, 5, 1, 10, tzinfo=UTC), Decimal("123456789012345678.91")
    expected = {"m": "sad", "d": d, "l": [1, 2], "u": UUID(int=1), "z": z, "b": b"ab", "f": None}
    assert rows(db.url) == rows(db.url, sql="select * from t") == [expected]
    assert rlmc.run(lambda P: P.rows().explode("l").count(), rlmc.load(db.url)).value == 2


def test_sqlite_values_that_are_not_of_their_columns_type_stay_as_they_are(sqlite):
    sqlite(
        "create table t (n integer, d date, b boolean, j json, s string, x)",
        "insert into t values ('n/a', 'May', 2, '{', 'text', 1), (1, '2024-05-01', 0, 3, 4, 'y')",
    )
    assert [list(row.values()) for row in rows(sqlite.url)] == [
        ["n/a", "May", 2, "{", "text", 1],
        [1, date(2024, 5, 1), False, 3, 4, "y"],
    ]


@pytest.mark.parametrize("db", ["sqlite", "duck"], indirect=True)
def test_a_file_is_known_by_its_bytes_and_is_left_unchanged(db, tmp_path, monkeypatch):
    db(*TICKETS)
    file = Path(db.url.partition("///")[2]).rename(tmp_path / "export 50%?.bin")
    before = file.read_bytes()
    monkeypatch.chdir(tmp_path)
    source = rlmc.load(file.name)
    monkeypatch.chdir("/")
    for P in source, file, pickle.loads(pickle.dumps(source)):
        assert rlmc.run(lambda P: P.rows().count(), P).value == 2
    assert file.read_bytes() == before


def test_a_duckdb_file_that_this_process_has_open(tmp_path):
    import duckdb

    with duckdb.connect(file := tmp_path / "a.duckdb") as own:
        own.execute("create table t as select {'a': 1} as s")
        rlmc.run(lambda P: P.rows().select(a="s.a"), file).write(file, table="u")
        assert own.execute("from u").fetchall() == [(1,)]
    with duckdb.connect(file, read_only=True):
        assert rows(file, table="u") == [{"a": 1}]
    with sa.create_engine(f"duckdb:///{file}", poolclass=sa.NullPool).connect():
        assert rows(file, table="u") == [{"a": 1}]


@pytest.mark.parametrize("db", ["sqlite", "duck"], indirect=True)
def test_a_file_ignores_the_case_of_a_tables_name(db):
    db(*TICKETS)
    assert [row["id"] for row in rows(db.url, table="Tickets")] == [1, 2]


def test_a_table_that_is_dropped_after_loading_is_named(db):
    db(*TICKETS)
    source = rlmc.load(db.url)
    db("drop table tickets")
    with pytest.raises(rlmc.Refused, match=r"(?i)table.* tickets"):
        rlmc.run(lambda P: P.rows(), source)


def test_names_are_only_names(db):
    table, column = 'x"; drop table tickets; --', 'a.b %s :c "d" (e)'
    quoted = [f'''"{name.replace('"', '""')}"''' for name in (table, column)]
    db(*TICKETS, f'create table {quoted[0]} ({quoted[1]} text, "order" text, "Id" text)')
    db(f"insert into {quoted[0]} values ('1', '2', '3')")
    assert rows(db.url, table=table) == [{column: "1", "order": "2", "Id": "3"}]
    assert len(rows(db.url, table="tickets")) == 2


@pytest.mark.parametrize("db", ["duck", "pg"], indirect=True)
def test_a_table_in_another_schema(db):
    db(*TICKETS, "create schema sales", "create table sales.tickets as select 7 as n")
    assert rows(db.url, table="sales.tickets") == [{"n": 7}]
    assert len(rows(db.url, table="tickets")) == 2
    with pytest.raises(rlmc.Refused, match=r"are: sales\.tickets, tickets"):
        rlmc.load(db.url, table="sales.orders")


def test_rows_come_in_a_fixed_order(db):
    db("create table t (a integer, b text)", "insert into t values (2, 'x'), (1, 'y')")
    db("create index by_a on t (a)", *TICKETS, "update tickets set body = '' where id = 1")
    picked = rlmc.run(lambda P: P.rows().select("a"), rlmc.load(db.url, table="t"))
    assert picked.value == [{"a": 2}, {"a": 1}]
    assert [row["id"] for row in rows(db.url, table="tickets")] == [1, 2]


def test_only_the_needed_columns_are_read(pg):
    pg(*TICKETS, f"create user reader password '{PASSWORD}'")
    pg("grant select (id, body) on tickets to reader")
    source, model = rlmc.load(pg.url.replace("ann", "reader", 1)), fake_model(RULES | {"?": True})

    def program(P):
        return route(P).filter_llm("Late? {body}").filter_llm("Rude? {team}").select("team")

    assert rlmc.run(program, source, model=model).value == [
        {"team": "billing"},
        {"team": "delivery"},
    ]
    assert rlmc.run(lambda P: P.rows().count(), source).value == 2
    with pytest.raises(rlmc.Error, match="permission denied"):
        rlmc.run(lambda P: P.rows().select("secret"), source)


def test_a_failed_row_has_its_key(db):
    db(*TICKETS)
    result = rlmc.run(lambda P: P.rows().select(n="int(body)"), rlmc.load(db.url))
    assert result.failures[1].row == {"id": 2, "body": "No parcel."}


def test_one_read_is_consistent_and_blocks_no_writer(db):
    db(*NUMBERS)
    source, seen = rlmc.load(db.url), []
    with db.connect() as other:
        for row in rlmc.stream(lambda P: P.rows(), source):
            if not seen:
                other.exec_driver_sql("update numbers set note = 'new'")
                other.exec_driver_sql("delete from numbers where n > 5000")
                other.commit()
            seen.append(row)
    assert seen == [{"n": n, "note": "old"} for n in range(1, 6001)]
    assert rlmc.run(lambda P: P.rows().where("note == 'new'").count(), source).value == 5000


def test_a_reader_that_stops_ends_the_copy(sqlite, monkeypatch):
    sqlite(*NUMBERS)
    append, batches = TempFile.append, []

    def slowly(copy, batch):
        batches.append(batch)
        append(copy, batch)
        time.sleep(0.2)

    monkeypatch.setattr(TempFile, "append", slowly)
    assert next(rlmc.load(sqlite.url).rows().read())["n"] == 1
    assert sum(map(len, batches)) < 6000
    sqlite("drop table numbers")  # which a read lock would block


def test_a_read_that_fails_half_way_is_an_error_not_a_shorter_table(pg):
    pg(*NUMBERS, "create view broken as select n, 1 / (5000 - n) as x from numbers")
    with pytest.raises(rlmc.Error, match=r"Cannot read .*division by zero"):
        rows(pg.url, table="broken")
    assert not [each for each in threading.enumerate() if each.name == "rlmc-database"]


def test_a_query_runs_once(db):
    db(*TICKETS)
    statements = []

    def note(connection, cursor, statement, *_):
        statements.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        source = rlmc.load(db.url, sql="select body from tickets")
        assert len(rlmc.run(route, source, model=fake_model(RULES)).value) == 2
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
    assert sum("tickets" in statement for statement in statements) == 1


@pytest.mark.parametrize(
    "sql", ["delete from tickets", "delete from tickets returning *", "drop table tickets"]
)
def test_a_query_cannot_write(db, sql):
    db(*TICKETS)
    with pytest.raises(rlmc.Refused, match="Cannot read"):
        rows(db.url, sql=sql)
    assert len(rows(db.url)) == 2


def test_no_rows_still_have_columns(db):
    db(TICKETS[0])
    for source in rlmc.load(db.url), rlmc.load(db.url, sql="select * from tickets"):
        result = rlmc.run(route, source, model=fake_model(RULES))
        assert list(result.to_pandas().columns) == ["id", "body", "secret", "team"]


def test_the_text_views_and_ask(sqlite, scripted):
    sqlite(*TICKETS)
    source = rlmc.load(sqlite.url)
    [line] = rlmc.run(lambda P: P.grep("parcel"), source).value
    assert json.loads(line["text"])["id"] == 2
    assert rlmc.run(lambda P: P.search("charged", k=1).select("id"), source).value == [{"id": 1}]
    models = scripted("Final = P.rows().where('id > 1').count().collect()")
    assert models.ask(source).value == 1
    assert "2 rows with the columns id, body, secret" in models.told[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "ticket"}, "Did you mean 'tickets'. The tables are: other, tickets"),
        ({}, "has the tables other, tickets. Choose one, as in --table other"),
        ({"sql": "selec 1"}, "(?i)syntax error"),
        ({"sql": "select nothing_ from tickets"}, "nothing_"),
        ({"sql": "select id, id from tickets"}, "two columns called 'id'"),
        ({"sql": "select 1", "table": "tickets"}, "not both"),
        ({"table": ""}, "some text"),
        ({"sql": 5}, "some text"),
    ],
)
def test_bad_tables_and_queries_are_refused(db, options, message):
    db(*TICKETS, "create table other (n integer)")
    with pytest.raises(rlmc.Refused, match=message):
        rows(db.url, **options)


@pytest.mark.parametrize(
    ("place", "options", "message"),
    [
        ("sqlite:///absent.db", {}, "no database file"),
        ("absent.duckdb", {"table": "t"}, "no database file"),
        ("absent.db", {}, "no file or folder"),
        ("sqlite://shop.db", {}, "three slashes"),
        ("sqlite:///a.csv", {}, "not a database"),
        ("cut.db", {}, "malformed"),
        ("empty.db", {"table": "t"}, "tables are: none"),
        ("a.csv", {"table": "t"}, "a.csv is not a database"),
        (["a.csv", "shop.db"], {}, "an input of its own"),
        ("postgrsql://localhost/x", {}, "no dialect called 'postgrsql'"),
        ("sqlite+aiosqlite:///shop.db", {}, "async driver"),
    ],
)
def test_bad_places_are_refused(sqlite, save, place, options, message):
    sqlite(*NUMBERS)
    save("a.csv", "id,body\n" + "1,text\n" * 100)
    save("empty.db", b"")
    save("cut.db", Path("shop.db").read_bytes()[:9000])
    with pytest.raises(rlmc.Refused, match=message):
        rows(place, **options)
    assert not list(Path().glob("absent*"))


def test_a_locked_file_is_waited_for_and_then_named(sqlite, tmp_path, monkeypatch):
    sqlite(*TICKETS)
    monkeypatch.setattr("rlmc.sources.sql.database.PATIENCE_SECONDS", 0.05)
    other = sqlite3.connect(tmp_path / "shop.db")
    other.execute("begin exclusive")
    with pytest.raises(rlmc.Refused, match="locked"):
        rows(sqlite.url)
    other.close()


@pytest.mark.parametrize(
    ("url", "module", "package"),
    [
        ("postgresql://ann@127.0.0.1/x", "psycopg", r"'psycopg\[binary\]'"),
        ("mysql+pymysql://ann@127.0.0.1/x", "pymysql", "pymysql"),
        ("mysql://ann@127.0.0.1/x", "MySQLdb", "mysqlclient"),
        ("duckdb:///:memory:", "duckdb_engine", "duckdb duckdb-engine"),
    ],
)
def test_a_missing_driver_names_its_package(url, module, package, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)  # so nothing can connect
    monkeypatch.delitem(sa.dialects.registry.impls, "duckdb", raising=False)
    with pytest.raises(rlmc.Refused, match=f"pip install {package}"):
        rlmc.load(url)


def test_a_password_is_in_no_message(pg):
    pg(*TICKETS)
    address = pg.url.partition("@")[2]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        wrong = {
            pg.url + "_absent": "does not exist",
            pg.url.replace(PASSWORD, "hush-wrong"): "authentication failed",
            f"postgres://ann@{address}?password=hush-wrong": "authentication failed",
            f"postgresql://ann:hush@127.0.0.1:{deaf.getsockname()[1]}/x": "refused",
            f"postgresql://ann:a@hush@{address}": "%40",
            f"postgresql://ann:a@b/hush@{address}": "%40",
            "postgresql://ann:hush/x": "cannot be read",
            f"jdbc:{pg.url}": "is an address",
            pg.url.replace("postgresql", "postgrsql"): "no dialect",
        }
        for url, message in wrong.items():
            with pytest.raises(rlmc.Refused, match=message) as refusal:
                rlmc.load(url)
            assert "hush" not in "".join(traceback.format_exception(refusal.value))
    assert "hush" not in repr(rlmc.load(pg.url))
    with pytest.raises(rlmc.Refused, match=r"with rlmc\.load\(URL\)"):
        rlmc.run(lambda P: P.lines(), pg.url)
