"""`rlmc.query`: the language on data that is at hand."""

import json
import sqlite3
from contextlib import closing

import duckdb
import pandas
import polars
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlmc
from rlmc.testing import fake_model
from tests.provider import Provider, Reject

ROWS = [{"id": 1, "text": "owl"}, {"id": 2, "text": "heron"}, {"id": 3, "text": "ibis"}]
MODEL = {"Size?": len, "Short?": lambda text: len(text) < 5}


def sizes(data):
    return rlmc.query(data).map_llm("Size? {text}", size=int)


def database(rows=ROWS, factory=None):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = factory
    connection.execute("create table t (id, text)")
    connection.executemany("insert into t values (:id, :text)", rows)
    connection.commit()
    return connection


def alchemy(rows):
    sqlalchemy = pytest.importorskip("sqlalchemy")
    engine = sqlalchemy.create_engine("sqlite://", creator=lambda: database(rows))
    return engine.connect().execute(sqlalchemy.text("select * from t"))


def arrow(rows):
    return pyarrow.Table.from_pylist(ROWS)[: len(rows)]


def as_dict(cursor, row):
    return dict(zip(("id", "text"), row, strict=True))


TABLES = {
    "pandas": lambda rows: pandas.DataFrame(ROWS)[: len(rows)],
    "polars": lambda rows: polars.DataFrame(ROWS)[: len(rows)],
    "lazy polars": lambda rows: polars.LazyFrame(ROWS).head(len(rows)),
    "arrow table": arrow,
    "arrow stream": lambda rows: arrow(rows).to_reader(2),
    "duckdb relation": lambda rows: duckdb.from_arrow(arrow(rows)),
    "duckdb cursor": lambda rows: duckdb.connect().register("t", arrow(rows)).execute("from t"),
    "cursor": lambda rows: database(rows).execute("select * from t"),
    "cursor of Rows": lambda rows: database(rows, sqlite3.Row).execute("select * from t"),
    "cursor of dicts": lambda rows: database(rows, as_dict).execute("select * from t"),
    "sqlalchemy": alchemy,
    "sqlalchemy mappings": lambda rows: alchemy(rows).mappings(),
}


@pytest.mark.parametrize("rows", [ROWS, []], ids=["rows", "empty"])
@pytest.mark.parametrize("kind", TABLES)
def test_every_kind_of_table_goes_in_and_can_be_run_twice(kind, rows):
    query, model = sizes(TABLES[kind](rows)), fake_model(MODEL)
    assert query.collect(model=model) == [row | {"size": len(row["text"])} for row in rows]
    assert query.to_polars(model=model).columns == ["id", "text", "size"]


@pytest.mark.parametrize(
    "make", [list, iter, pandas.Series, polars.Series, lambda texts: pyarrow.chunked_array([texts])]
)
def test_strings_are_documents(make):
    query = sizes(make(["owl", "two\nlines"])).select("size")
    assert query.collect(model=fake_model(MODEL)) == [{"size": 3}, {"size": 9}]


def test_a_relation_is_left_as_it_was_and_keeps_its_order():
    relation = duckdb.sql("select range as n from range(3000) order by n desc")
    for _ in range(2):
        assert [row["n"] for row in rlmc.query(relation).collect()] == list(range(2999, -1, -1))
    assert len(relation.fetchall()) == 3000


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: rlmc.query(database().cursor()), "Execute a SELECT"),
        (lambda: rlmc.query(database().execute("select id, id from t")), "named 'id'"),
        (lambda: rlmc.query(duckdb.sql("select 1 as id, 2 as id")), "named 'id'"),
        (lambda: rlmc.query({"text": ["a"]}), "not a dict"),
        (lambda: rlmc.query(7), "cannot be an input"),
        (lambda: list(rlmc.query(ROWS)), r"Call \.collect"),
        (lambda: rlmc.query(ROWS).count().to_pandas(), "one value"),
        (lambda: rlmc.query(ROWS).collect(pakc=1), "Did you mean 'pack'"),
        (lambda: sizes(pandas.DataFrame({"txt": ["a"]})).to_pandas(), r"test_bound.* are: txt\.$"),
    ],
)
def test_mistakes_are_refused(act, message):
    with pytest.raises(rlmc.Refused, match=message):
        act()


def test_queries_over_different_data_join_and_work_inside_a_program():
    homes = rlmc.query(polars.DataFrame({"id": [3, 1], "home": ["marsh", "barn"]}))
    joined = rlmc.query(ROWS).join(homes, on="id").select("text", "home")
    wanted = [{"text": "owl", "home": "barn"}, {"text": "ibis", "home": "marsh"}]
    assert joined.collect() == wanted and "P['data2']" in joined.explain().plan
    assert (
        rlmc.run(lambda P: P.rows().join(homes, on="id").select("text", "home"), ROWS).value
        == wanted
    )
    pairs = rlmc.query(["Owl"]).join_llm(rlmc.query(ROWS), "Same? {left.text} {right.text}")
    model = fake_model({"Same": lambda a, b: a.lower() == b})
    assert pairs.select("right.id").collect(model=model) == [{"right.id": 1}]


def test_a_new_column_lands_on_its_own_rows_of_a_filtered_frame():
    frame = pandas.DataFrame({"text": ["a" * n for n in range(1, 30)]}).iloc[::-3]
    short = sizes(frame).filter_llm("Short? {text}").select("size")
    frame["size"] = short.to_pandas(model=fake_model(MODEL))["size"]
    assert frame["size"].dropna().to_dict() == {1: 2}
    assert short.run(model=fake_model(MODEL)).to_pandas().index.tolist() == [1]


STEPS = [
    lambda q: q.where("n % 3 != 0"),
    lambda q: q.where(lambda row: len(json.dumps(row)) % 2),
    lambda q: q.derive(width=len),
    lambda q: q.select("label", "n"),
    lambda q: q.select("label", "n").sort("n", descending=True),
    lambda q: q.sort(lambda row: -len(row)),
    lambda q: q.limit(7),
    lambda q: q.sample(6),
    lambda q: q.distinct("n"),
    lambda q: q.derive(part="[1, 2]").explode("part"),
    lambda q: q.map_llm("Size? {label}", size=int),
    lambda q: q.join(rlmc.query([{"n": 1}, {"n": 2}]), on="n", how="left"),
    lambda q: q.join(q.select("n").distinct(), on="n"),
    lambda q: q.join(q, on="left.n < right.n").select(label="left.label", n="right.n"),
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(STEPS), max_size=4))
def test_the_index_stays_with_its_row_and_changes_no_answer(steps):
    rows = [{"label": f"r{n}", "n": n * 7 % 5} for n in range(12)]
    plain, indexed = (
        rlmc.query(rows),
        rlmc.query(pandas.DataFrame(rows, [r["label"] for r in rows])),
    )
    for step in steps:
        plain, indexed = step(plain), step(indexed)
    options = {"model": fake_model(MODEL), "cache": False}
    result = indexed.run(**options)
    assert result.value == plain.collect(**options)
    assert result.to_pandas().index.tolist() == [row["label"] for row in result.value]


def test_the_condition_of_a_map_sees_only_the_frames_own_columns():
    query = sizes(pandas.DataFrame(ROWS)).using(when=lambda row: list(row) == ["id", "text"])
    assert query.to_pandas(model=fake_model(MODEL))["size"].tolist() == [3, 5, 4]


def test_distinct_keeps_the_first_label_and_groups_get_new_ones():
    query = rlmc.query(pandas.DataFrame({"k": ["x", "x", "y"]}, index=[9, 9, 4]))
    assert query.distinct().to_pandas().index.tolist() == [9, 4]
    assert query.group_by("k").agg(n="count()").to_pandas().index.tolist() == [0, 1]
    assert query.where("k == 'z'").to_pandas().shape == (0, 1)


@pytest.mark.parametrize(
    "index",
    [
        pandas.date_range("2024-01-01", periods=3, tz="Asia/Tokyo", name="day"),
        pandas.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["k", None]),
        pandas.CategoricalIndex(["x", None, "x"]),
    ],
)
def test_any_index_comes_back_whole(index):
    frame = pandas.DataFrame({"n": [1, 2, 3]}, index=index)
    found = rlmc.query(frame).where("n > 1").to_pandas()
    pandas.testing.assert_frame_equal(found, frame[frame["n"] > 1], check_freq=False)


def test_a_named_index_can_be_read_and_a_series_keeps_its_index():
    frame = pandas.DataFrame(ROWS).set_index("id")
    assert rlmc.query(frame).where("id > 2").to_pandas().to_dict() == {"text": {3: "ibis"}}
    assert rlmc.query(frame).derive(id="-id").to_pandas()["id"].to_dict() == {1: -1, 2: -2, 3: -3}
    found = sizes(frame["text"]).to_pandas(model=fake_model(MODEL))
    assert found["size"].to_dict() == {1: 3, 2: 5, 3: 4}


def test_an_incomplete_run_is_converted_only_on_request(caplog):
    def refuse(call):
        if "heron" in call.rows:
            raise Reject(400, "content_policy_violation")

    query = sizes(pandas.DataFrame(ROWS, index=["a", "b", "c"]))
    with Provider(MODEL, refuse) as provider:
        for method in query.collect, query.to_pandas, query.to_polars:
            with pytest.raises(rlmc.Incomplete, match="partial=True"):
                method(model=provider.model())
        found = query.to_pandas(partial=True, model=provider.model())
        result = query.run(model=provider.model())
    assert found["size"].to_dict() == {"a": 3, "c": 4} and "left out 1 row" in caplog.text
    assert [failure.row for failure in result.failures] == [ROWS[1]]
    assert result.to_polars(partial=True)["size"].to_list() == [3, 4]
    with pytest.raises(rlmc.Incomplete, match="partial=True"):
        result.to_pandas()


def test_quotes_keep_their_places_and_extractions_their_index():
    model = fake_model({"Fee?": {"fee": 3, "fee_quote": "fee is 3"}})
    texts = pandas.Series(["Hire.\nThe fee is 3."], index=["u"])
    found = rlmc.query(texts).extract_llm("Fee? {text}", fee=int)
    [row] = found.collect(model=model)
    assert (row["fee_quote"].line, row["fee_quote"].offset) == (2, 10)
    assert found.to_pandas(model=model)["fee"].to_dict() == {"u": 3}


def test_a_database_is_reshaped_without_the_columns_that_nothing_reads(tmp_path):
    with closing(sqlite3.connect(tmp_path / "birds.db")) as file:
        pandas.DataFrame(ROWS).to_sql("birds", file, index=False)
    rows = rlmc.query(rlmc.load(tmp_path / "birds.db"))
    assert rows.rename(n="id").select("n").collect() == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert rows.derive(n="row_number()").where("n > 1").count().collect() == 2
    assert rows.drop("text").count().collect() == 3


def test_a_frame_with_no_columns_can_be_united_with_an_indexed_one():
    rows = rlmc.query(pandas.DataFrame(ROWS)).union(rlmc.query(pandas.DataFrame()))
    assert rows.distinct().collect() == ROWS
    assert rows.join(rows, on="id", how="semi").collect() == ROWS
