import enum
import json
import os
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Literal
from uuid import UUID

import pydantic
import pytest
import sqlalchemy as sa

import rlmc
from rlmc.testing import fake_model
from tests.postgres import PASSWORD
from tests.provider import Provider

RULES = {"Odd?": lambda body: int(body.split()[-1]) % 2 == 1}
LABEL = 'P.rows().map_llm("Odd? {body}", odd=bool).select("id", "odd")'
KEPT = "create table t (id integer primary key, v text)", "insert into t values (1, 'old')"


def result(*rows):
    return rlmc.run(lambda P: P.rows(), list(rows))


def read(db, table="t"):
    return rlmc.run(lambda P: P.rows(), rlmc.load(db.url, table=table)).value


def seats(db, first, last):
    values = ", ".join(f"({n}, 'seat {n}')" for n in range(first, last + 1))
    db("create table if not exists seats (id integer primary key, body text not null)")
    db(f"insert into seats (id, body) values {values}")


@pytest.fixture
def provider():
    with Provider(RULES) as provider:
        yield provider


@pytest.fixture
def label(command, provider):
    """Label the table `seats` from the command line."""

    def run(db, *flags, program=LABEL):
        words = db.url, "--table", "seats", "--out", db.url, *provider.flags()
        return command("run", "-e", program, *words, *flags)

    return run


def test_a_new_table_has_fitting_types(db):
    row = {
        "s": "08123",
        "i": 2**53 + 1,
        "f": 0.1,
        "b": True,
        "d": date(2024, 5, 1),
        "at": datetime(2024, 5, 1, 10, 30, 0, 5),
        "zoned": datetime(2024, 5, 1, 10, tzinfo=UTC),
        "raw": b"\0\xff",
        "list": ["a", {"b": None}],
        "dict": {"é": 1},
    }
    result(row, dict.fromkeys(row)).write(db.url, table="t")
    assert read(db) == [row, dict.fromkeys(row)]
    assert [type(value) for value in read(db)[0].values()] == [type(v) for v in row.values()]
    assert db('select count(*) from t where "list" is null') == [(1,)]


def test_rarer_types(db):
    row = {"d": Decimal("1.23456789012"), "u": UUID(int=1), "t": time(1, 2), "s": timedelta(days=1)}
    result(row | {"big": 10**30}).write(db.url, table="t")
    as_text = {
        "d": 1.23456789012,
        "u": str(row["u"]),
        "t": "01:02:00",
        "s": "P1D",
        "big": str(10**30),
    }
    assert read(db) == [as_text if db.dialect == "sqlite" else row | {"big": 10**30}]


def test_the_last_value_counts_for_a_columns_type(db, caplog):
    rows = [{"id": n, "f": n, "mixed": n, "late": None} for n in range(600)]
    result(*rows, {"id": 600, "f": 0.5, "mixed": "x", "late": 7}).write(db.url, table="t", key="id")
    found = read(db)
    assert found[1] == {"id": 1, "f": 1.0, "mixed": "1", "late": None}
    assert found[600] == {"id": 600, "f": 0.5, "mixed": "x", "late": 7}
    assert "no SQL type holds all their values: mixed" in caplog.text


def test_with_no_rows_the_programs_types_decide(db):
    class Mood(enum.Enum):
        SAD = "sad"

    class Part(pydantic.BaseModel):
        n: int

    def program(P):
        types = {"stars": Literal[1, 2], "mood": Mood, "part": Part, "day": date, "share": float}
        return P.rows().where("id > 1").map_llm("Describe {id}", **types)

    answer = {"stars": 2, "mood": "sad", "part": {"n": 1}, "day": "2024-05-01", "share": 0.5}
    for id in 1, 2:
        found = rlmc.run(program, [{"id": id}], model=fake_model({"Describe": answer}))
        found.write(db.url, table="t", key="id")
    assert read(db) == [{"id": 2, **answer, "day": date(2024, 5, 1)}]


def test_an_existing_table_is_kept_unless_asked(db):
    db(*KEPT)
    new = result({"id": 2, "v": "new"})
    with pytest.raises(rlmc.Refused, match="exists already"):
        new.write(db.url, table="t")
    new.write(db.url, table="t", if_exists="append")
    assert read(db) == [{"id": 1, "v": "old"}, {"id": 2, "v": "new"}]
    result({"other": 1.5}).write(db.url, table="t", if_exists="replace")
    assert read(db) == [{"other": 1.5}]


def test_a_key_updates_adds_and_leaves_the_rest(db, caplog):
    db("create table t (a text, b integer, v text, kept text default 'd')")  # with no index
    db("insert into t values ('x', 1, 'old', 'k'), ('x', 2, 'old', 'k')")
    rows = [{"b": b, "a": "x", "V": "new", "more": [b]} for b in (1, 3)]
    result(*rows).write(db.url, table="t", key=["a", "b"])
    assert sorted(tuple(row.values()) for row in read(db)) == [
        ("x", 1, "new", "k", [1]),
        ("x", 2, "old", "k", None),
        ("x", 3, "new", "d", [3]),
    ]
    assert "Added to the table 't': more" in caplog.text


def test_names_and_values_stay_text(db):
    db(*KEPT)
    table, key = 'x"; drop table t; -- %s', 'a %s :b "c" (d)'
    row = {key: "'); drop table t; -- %s :x ?", "left.id": 1, "left_id": 2, "order": 3, "c0": 4}
    result(row).write(db.url, table=table, key=key)
    result(row := row | {"order": 5, "100% :new": 6}).write(db.url, table=table, key=key)
    assert read(db, table) == [row] and len(read(db)) == 1


@pytest.mark.parametrize("db", ["duck", "pg"], indirect=True)
def test_the_databases_own_types_and_schemas(db):
    db("create schema s", "create type mood as enum ('sad', 'glad')")
    db("create table s.t (id uuid primary key, m mood, l integer[], j json, d date)")
    for mood, numbers in ("sad", [1]), ("glad", [2, 3]):
        row = {"id": str(UUID(int=1)), "m": mood, "l": numbers, "j": "text", "d": "2024-05-01"}
        result(row).write(db.url, table="s.t", key="id")
    assert read(db, "s.t") == [row | {"id": UUID(int=1), "d": date(2024, 5, 1)}]


@pytest.mark.parametrize("db", ["duck", "pg"], indirect=True)
@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        ("integer", 2.5, "fractions"),
        ("integer", "08123", "type str"),
        ("numeric(10, 2)", Decimal("1.005"), "3 decimal places"),
        ("date", datetime(2024, 5, 1, 10), "type datetime"),
        ("timestamp", datetime(2024, 5, 1, tzinfo=UTC), "with a zone"),
        ("smallint", 100_000, "(?i)range"),
    ],
)
def test_no_value_is_changed_to_fit_a_column(db, kind, value, message):
    db(f"create table t (v {kind})")
    with pytest.raises(rlmc.Error, match=message):
        result({"v": value}).write(db.url, table="t", if_exists="append")
    assert read(db) == []


def test_sqlite_keeps_long_decimals_as_text_or_not_at_all(sqlite):
    long = result({"v": Decimal("123456789012345678.91")})
    long.write(sqlite.url, table="t")
    assert read(sqlite) == [{"v": "123456789012345678.91"}]
    sqlite("create table money (v numeric)")
    with pytest.raises(rlmc.Refused, match="over 15 digits"):
        long.write(sqlite.url, table="money", if_exists="append")


@pytest.mark.parametrize(
    ("last", "options", "message"),
    [
        (None, {"key": "id"}, "A row has id = None"),
        (5, {"key": "id"}, "Several rows have id = 5"),
        (5, {"key": "id", "if_exists": "replace"}, "Several rows"),
        (1, {"if_exists": "append"}, "(?i)(unique|primary key).*Nothing was changed"),
    ],
)
def test_a_write_that_fails_at_its_last_row_changes_nothing(db, last, options, message):
    db(*KEPT)
    rows = [{"id": id, "v": "new", "more": 1} for id in [*range(2, 300), last]]
    with pytest.raises(rlmc.Error, match=message):
        result(*rows).write(db.url, table="t", **options)
    assert read(db) == [{"id": 1, "v": "old"}]


def test_an_incomplete_result_is_written_only_if_asked(sqlite, tmp_path):
    found = rlmc.run(lambda P: P.rows().select(n="int(v)"), [{"v": "1"}, {"v": "x"}])
    for place, options in (tmp_path / "shop.db", {"table": "t"}), (tmp_path / "a.jsonl", {}):
        with pytest.raises(rlmc.Incomplete, match="partial=True"):
            found.write(place, **options)
        assert not place.exists()
        found.write(place, partial=True, **options)
        assert rlmc.run(lambda P: P.rows(), place).value == [{"n": 1}]


def test_one_of_several_outputs_goes_to_a_file(tmp_path):
    found = rlmc.run(lambda P: {"all": P.rows(), "none": P.rows().where("n > 1")}, [{"n": 1}])
    found.write(tmp_path / "a.csv", output="none")
    assert (tmp_path / "a.csv").read_text() == "n\n"
    with pytest.raises(rlmc.Refused, match="Name one"):
        found.write(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("place", "options", "message"),
    [
        ("new.db", {}, "Name the table"),
        ("new.duckdb", {"table": "t", "key": "idd"}, "Did you mean 'id'"),
        ("new.db", {"table": "t", "key": 5}, "A key is"),
        ("new.db", {"table": "t", "if_exists": "update"}, "'append' or 'replace'"),
        ("new.duckdb", {"table": "t\0"}, "cannot name"),
        ("absent/new.db", {"table": "t"}, "no folder"),
        ("sqlite://", {"table": "t"}, "in memory"),
        ("new.csv", {"table": "t"}, "not a database"),
        ("mysql://ann@127.0.0.1/x", {"table": "t", "if_exists": "replace"}, "cannot undo a DROP"),
        (None, {}, "a path or"),
    ],
)
def test_bad_options_are_refused_and_leave_no_file(save, place, options, message):
    with pytest.raises(rlmc.Refused, match=message):
        result({"id": 1}).write(place, **options)
    assert not list(Path().glob("new*"))


def test_a_name_that_postgresql_would_cut_is_refused(pg):
    with pytest.raises(rlmc.Refused, match="63 bytes"):
        result({"é" * 32: 1}).write(pg.url, table="t")


def test_a_weekly_job_labels_its_own_table_and_pays_for_new_rows_only(db, label, provider):
    for first, last in (1, 100), (101, 120):
        seats(db, first, last)
        status, out, err = label(db, "--out-table", "seats", "--out-key", "id", "--json")
        assert status == 0 and f"Wrote {last} rows to the table 'seats'" in err
    assert read(db, "seats") == [
        {"id": n, "body": f"seat {n}", "odd": n % 2 == 1} for n in range(1, 121)
    ]
    assert len(provider.rows) == 120
    shown = db.url.replace(PASSWORD, "***")
    assert json.loads(out)["out"] == [{"database": shown, "table": "seats", "rows": 120}]
    stored = [path.read_bytes() for path in Path(os.environ["RLMC_CACHE"]).rglob("*.*")]
    assert len(stored) > 2 and PASSWORD.encode() not in b"".join([*stored, (out + err).encode()])


def test_an_incomplete_run_writes_nothing_unless_asked(db, label):
    seats(db, 1, 100)
    program = LABEL.replace("rows()", 'rows().derive(x="1 / (id - 7)").where("x != 0")')
    status, _, err = label(db, "--out-table", "t", program=program)
    assert status == 3 and "Nothing was written" in err
    with pytest.raises(rlmc.Refused, match="no table 't'"):
        read(db)
    assert label(db, "--out-table", "t", "--out-partial", program=program)[0] == 3
    assert len(read(db)) == 99


def test_several_outputs_and_several_inputs(db, command, save):
    seats(db, 1, 3)
    db(*KEPT)
    save("ids.csv", "id\n1\n2\n")
    program = "{'both': P['a'].rows().join(P['b'].rows(), on='id'), 'n': P['c'].rows().count()}"
    inputs = (
        f"a={db.url}",
        f"b={db.url}",
        "c=ids.csv",
        "--table",
        "a=seats",
        "--sql",
        "b=select * from t",
    )
    assert command("run", "-e", program, *inputs, "--out", db.url, "--out-table", "out")[0] == 0
    assert read(db, "out_both") == [{"id": 1, "body": "seat 1", "v": "old"}]
    assert read(db, "out_n") == [{"count": 2}]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Name the table"),
        (["--out-table", "t"], "exists already"),
        (["--out-table", "t", "--out-key", "body"], "not in the result"),
        (["--out-table", "t", "--out-key", "odd"], "not in 't'"),
        (["--out-table", "v", "--out-key", "id"], "Cannot write"),
        (["--out-table", "t", "--out", "a.csv"], "need a database"),
        (["--out-table", "new", "--table", "t"], "given twice"),
    ],
)
def test_what_cannot_be_written_is_refused_before_any_request(db, label, provider, flags, message):
    seats(db, 1, 3)
    db(*KEPT, "create view v as select distinct id from t")
    status, _, err = label(db, *flags)
    assert (status, provider.calls) == (2, []) and message in err and PASSWORD not in err


def test_permissions_are_checked_first_and_an_update_needs_no_others(pg, label, provider):
    seats(pg, 1, 3)
    user, owner = "writer", pg.url
    pg(f"create user {user} password '{PASSWORD}'", "alter table seats add odd boolean")
    pg(f"grant select on seats to {user}")
    limited = type(pg)(owner.replace("ann", user, 1))
    for flags in ["--out-key", "id"], ["--out-if-exists", "append"]:
        status, _, err = label(limited, "--out-table", "seats", *flags)
        assert (status, provider.calls) == (2, []) and "permission denied" in err
    pg(f"grant update (odd) on seats to {user}")
    assert label(limited, "--out-table", "seats", "--out-key", "id")[0] == 0
    assert pg("select odd from seats order by id") == [(True,), (False,), (True,)]


@pytest.mark.parametrize("flags", [["--out-key", "id"], ["--out-if-exists", "replace"]])
def test_a_lost_connection_leaves_the_table_and_the_rerun_pays_nothing(pg, label, provider, flags):
    seats(pg, 1, 1200)
    pg(*KEPT)
    inserts = []

    def cut(connection, cursor, statement, values, context, many):
        inserts.extend([statement] if many else [])
        if many and len(inserts) == 2:
            pg(f"select pg_terminate_backend({cursor.connection.info.backend_pid}, 10000)")

    sa.event.listen(sa.Engine, "before_cursor_execute", cut)
    try:
        status, _, err = label(pg, "--out-table", "t", *flags)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", cut)
    assert status == 1 and "Nothing was changed.\nRun again" in err and PASSWORD not in err
    assert read(pg) == [{"id": 1, "v": "old"}]
    paid = len(provider.calls)
    assert label(pg, "--out-table", "t", *flags)[0] == 0
    assert len(provider.calls) == paid and len(read(pg)) == 1200


def test_a_misplaced_url_keeps_its_password_out_of_the_message(command, save):
    url, file = "postgresql://ann:hush@127.0.0.1/x", save("a.txt", "a")
    for words in [url, file], ["-e", "P.lines()", url, f"b={file}"]:
        status, out, err = command("run", *words)
        assert status == 2 and ":***@127" in err and "hush" not in out + err
