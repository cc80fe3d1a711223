"""Union, rename, drop, windows, the first of each group, median, chunks and origins."""

import statistics
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest

import rlmc
from rlmc.testing import fake_model

SCORES = [{"film": film, "n": n} for film, n in zip("abaab", (4, 1, 2, 9, 3), strict=True)]


def column(program, name="x", data=SCORES):
    return [row[name] for row in rlmc.run(program, data).value]


@pytest.fixture(params=[20_000, 1], ids=["in memory", "spilled"])
def memory(request, monkeypatch):
    monkeypatch.setattr("rlmc.runtime.spool.ITEMS_IN_MEMORY", request.param)
    monkeypatch.setattr("rlmc.runtime.operators.blocking._GROUPS_IN_MEMORY", request.param)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("row_number()", [1, 1, 2, 3, 2]),
        ("lag(n)", [None, None, 4, 2, 1]),
        ("lead(n)", [2, 3, 9, None, None]),
        ("n - lag(n)", [None, None, -2, 7, 2]),
        ("lag(lag(n))", [None, None, None, 4, None]),
        ("n == max(n)", [False, False, False, True, True]),
        ("sum(abs(n - median(n)))", [7, 2, 7, 7, 2]),
        ("row_number() == count()", [False, False, False, True, True]),
        ("list(n)", [[4, 2, 9], [1, 3], [4, 2, 9], [4, 2, 9], [1, 3]]),
    ],
)
def test_windows(expression, expected, memory):
    rows = rlmc.run(lambda P: P.rows().group_by("film").derive(x=expression), SCORES).value
    assert rows == [row | {"x": x} for row, x in zip(SCORES, expected, strict=True)]


def test_a_window_sees_the_columns_before_it_and_none_is_a_group():
    def program(P):
        rows = P.rows().derive(film="None if film == 'b' else film")
        return rows.group_by("film").derive(was="sum(n)", n="10 * n", x="sum(n) - was")

    assert column(program) == [135, 36, 135, 135, 36]
    assert column(lambda P: P.rows().derive(x="row_number() + lead(n)")) == [2, 4, 12, 7, None]


def test_a_row_function_beside_a_window_sees_only_the_programs_columns():
    def program(P):
        return P.rows().derive(a=list, step="n - lag(n)", b=list, rest="lag(n) + lead(n)", c=list)

    row = rlmc.run(program, SCORES).value[1]
    assert list(row.items()) == [
        *SCORES[1].items(),
        ("a", ["film", "n"]),
        ("step", -3),
        ("b", ["film", "n", "a", "step"]),
        ("rest", 6),
        ("c", ["film", "n", "a", "step", "b", "rest"]),
    ]


def test_the_first_of_each_group(memory):
    assert column(lambda P: P.rows().group_by("film").limit(2), "n") == [4, 1, 2, 3]
    assert column(lambda P: P.rows().group_by("film").limit(0), "n") == []


@pytest.mark.parametrize("values", [[3, 1, 2], [4, 1], [Decimal("0.1"), Decimal("0.2")], [2.5]])
def test_median(values):
    rows = [{"n": value} for value in [*values, None]]
    assert column(lambda P: P.rows().agg(x="median(n)"), data=rows) == [statistics.median(values)]
    assert column(lambda P: P.rows().limit(0).agg(x="median(n)"), data=rows) == [None]


@pytest.mark.parametrize("late", ["sum", "max", "median"])
def test_a_row_that_fails_one_fold_is_in_none_of_the_others(late, memory):
    rows = [{"k": k, "n": n} for k in "ab" for n in (1, 2, 3)]

    def program(P):
        mixed = P.rows().derive(v=lambda row: "two" if row["n"] == 2 else row["n"])
        folds = {name: f"{name}(n)" for name in ("count", "sum", "list", "unique", "median")}
        return mixed.group_by("k").agg(**folds, late=f"{late}(v)").drop("late")

    result = rlmc.run(program, rows)
    rest = {"count": 2, "sum": 4, "list": [1, 3], "unique": [1, 3], "median": 2}
    assert result.partial == [{"k": "a", **rest}, {"k": "b", **rest}]
    assert [failure.row["n"] for failure in result.failures] == [2, 2]


def test_any_is_unknown_for_a_group_whose_only_true_row_failed(memory):
    rows = [{"k": "a", "n": 1}, {"k": "b", "n": 1}, {"k": "b", "n": 0}]
    result = rlmc.run(lambda P: P.rows().group_by("k").agg(x="any(n == 0)", y="sum(1 / n)"), rows)
    assert result.partial[1] == {"k": "b", "x": None, "y": 1}


def test_a_union_widens_types_and_takes_an_empty_part():
    def program(P):
        a = P["a"].rows().map_llm("Kind? {n}", kind=Literal["x"])
        b = P["b"].rows().map_llm("Sort? {n}", kind=Literal["y"])
        return a.union(P["none"].rows(), b).where("kind == 'y' or n < 1.2")

    data = {"a": [{"n": 1}, {"n": 2}], "b": [{"day": date.min, "n": 1.5}], "none": []}
    assert rlmc.run(program, data, model=fake_model({"Kind": "x", "Sort": "y"})).value == [
        {"n": 1, "kind": "x", "day": None},
        {"n": 1.5, "kind": "y", "day": date.min},
    ]


def test_a_limit_that_the_first_part_fills_asks_nothing_of_the_second():
    def program(P):
        return P.rows().union(P.rows().filter_llm("Good? {n}")).limit(5)

    result = rlmc.run(program, SCORES, model=fake_model({}))
    assert (result.value, result.usage.calls) == (SCORES, 0)


def test_rename_keeps_places_and_a_dropped_output_is_not_paid_for():
    swapped = rlmc.run(lambda P: P.rows().rename(n="film", film="n"), SCORES).value[0]
    assert list(swapped.items()) == [("n", "a"), ("film", 4)]
    dropped = rlmc.run(
        lambda P: P.rows().map_llm("Why? {n}", why=str).drop("why"), SCORES, model=fake_model({})
    )
    assert (dropped.value, dropped.usage.calls) == (SCORES, 0)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda R: R.union(R.select(n="film")), r"n is int in one part and str in another\. Cast"),
        (lambda R: R.union([R]), "needs another query"),
        (lambda R: R.agg(x="mdian(n)"), "Did you mean 'median'"),
        (lambda R: R.group_by("film").derive(x="mdian(n)"), "Did you mean 'median'"),
        (lambda R: R.derive(x="sum(n)"), r"goes in agg\(\) or group_by"),
        (lambda R: R.where("row_number() < 2"), r"only in derive\(\)"),
        (lambda R: R.derive(x="lag(n, 2)"), "needs one column"),
        (lambda R: R.derive(x="row_number(n)"), "sort first"),
        (lambda R: R.agg(x="median(film)"), "median needs number"),
        (lambda R: R.group_by("film").derive(film="lag(film)"), "group's key"),
        (lambda R: R.group_by("flim").limit(1), "Did you mean 'film'"),
        (lambda R: R.rename(n="film"), "already a column 'n'"),
        (lambda R: R.rename(title="flim"), "Did you mean 'film'"),
        (lambda R: R.drop("film", "n"), "no column"),
        (lambda R: R.chunks("n"), "chunks needs text"),
        (lambda R: R.chunks("film", tokens=10, overlap=10), "less than tokens"),
    ],
)
def test_mistakes_are_refused_with_their_line(program, message):
    with pytest.raises(rlmc.Refused, match=rf"test_table_work\.py:\d+: .*{message}"):
        rlmc.run(lambda P: program(P.rows()), SCORES)


def test_chunks_of_a_document_are_placed_as_the_views_are(save):
    data = rlmc.load(save("a.txt", "An owl hoots.\r\n\r\nA wren sings. It is small.\n" * 40))
    for overlap in (0, 4):
        chunked = rlmc.run(lambda P, n=overlap: P.documents().chunks("text", 12, n), data).value
        assert chunked == rlmc.run(lambda P, n=overlap: P.chunks(12, n), data).value


@pytest.mark.parametrize(
    "documents",
    [
        lambda P: P.documents().limit(0).union(P.documents()),
        lambda P: P.documents().join(P.lines(), on="file", how="semi"),
        lambda P: P.documents().join(P.documents().drop("text", "line", "offset"), on="file"),
    ],
)
def test_chunks_are_placed_after_a_union_or_a_join(save, documents):
    data = rlmc.load(save("a.txt", "An owl hoots.\nA wren sings. It is small.\n" * 4))
    chunked = rlmc.run(lambda P: documents(P).chunks("text", 12), data).value
    assert chunked == rlmc.run(lambda P: P.chunks(12), data).value


def test_a_column_of_the_users_is_not_taken_for_a_hidden_one():
    rows = [{"_place": "Oslo"}, {"_place": "Rome"}]
    assert rlmc.run(lambda P: P.rows().distinct(), rows).value == rows


def test_chunks_leave_a_tables_own_positions_alone():
    rows = [{"text": "One owl. Two cats.", "line": 7}, {"text": None, "line": 8}]
    assert column(lambda P: P.rows().chunks("text", tokens=4), "line", rows) == [7, 7]


def test_a_row_knows_its_file_only_if_the_program_asks(save):
    for name in "ab":
        save(f"in/{name}.csv", f"id,body\n1,{name}\n")
    data = rlmc.load("in")
    assert list(rlmc.run(lambda P: P.rows(), data).value[0]) == ["id", "body"]
    programs = [
        lambda P: P.rows().drop("id").rename(x="file"),
        lambda P: P.rows().limit(1).union(P.rows().where("body == 'b'")).select(x="file"),
        lambda P: P.rows().join(P.rows(), on="left.body != right.body").select(x="left.file"),
        lambda P: P.rows().group_by("file").agg(x="first(file)"),
    ]
    for program in programs:
        assert [Path(file).name for file in column(program, data=data)] == ["a.csv", "b.csv"]


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        (lambda rows: rows.drop("film").rename(x="n"), [4, 1, 2, 9, 3]),
        (lambda rows: rows.rename(x="absent"), [None] * 5),
        (lambda rows: rows.derive(x="row_number()"), [1, 2, 3, 4, 5]),
        (lambda rows: rows.distinct().derive(x="n"), [4, 1, 2, 9, 3]),
    ],
)
def test_steps_after_an_empty_input_meets_a_full_one(then, expected):
    data = {"a": SCORES, "b": []}
    assert column(lambda P: then(P["a"].rows().union(P["b"].rows())), data=data) == expected
    joined = lambda P: then(P["a"].rows().join(P["b"].rows(), on="n", how="left"))  # noqa: E731
    assert column(joined, data=data) == expected


def test_a_cast_that_only_a_union_needs_is_kept():
    def program(P):
        sized = P.rows().map_llm("Size? {film}", size=int).derive(n="str(n)")
        return sized.union(P.rows().select("film", n="film")).select("film").count()

    assert rlmc.run(program, SCORES, model=fake_model({})).value == 10


def test_the_places_that_chunks_need_are_hidden_from_earlier_steps(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("Owl.", encoding="utf-8")

    def program(P):
        return P.lines().drop("file").distinct().derive(x=sorted).chunks("text")

    source = rlmc.load([tmp_path / "a.txt", tmp_path / "b.txt"])
    assert column(program, data=source) == [["line", "offset", "text"]]


def test_a_union_of_dates_and_datetimes_is_in_one_order():
    day, noon, next_day = date(2024, 3, 1), datetime(2024, 3, 1, 12), date(2024, 3, 2)
    data = {"days": [{"at": next_day}, {"at": day}], "times": [{"at": noon}]}

    def found(step):
        return column(lambda P: step(P["days"].rows().union(P["times"].rows())), data=data)

    assert found(lambda rows: rows.agg(x="[min(at), max(at)]")) == [[day, next_day]]
    assert found(lambda rows: rows.group_by().derive(x="max(at)")) == [next_day] * 3
    assert found(lambda rows: rows.agg(x="max(at) - min(at)")) == [timedelta(1)]
    latest = "max(at, datetime('2024-03-01 12:00'))"
    assert found(lambda rows: rows.select(x=latest)) == [next_day, noon, noon]
    hours = "(at - datetime('2024-03-01')).total_seconds() / 3600"
    assert found(lambda rows: rows.sort("at").select(x=hours)) == [0, 12, 24]


def test_a_window_never_replaces_a_column_that_is_named_like_its_call():
    def shares(P):
        return P.rows().group_by("team").derive(share="n / sum(n)")

    with pytest.raises(rlmc.Refused, match=r"a column 'sum\(n\)', which this would replace"):
        rlmc.run(shares, [{"team": "a", "n": 1, "sum(n)": 7}])
    with pytest.raises(rlmc.Refused, match="another name"):
        rlmc.run(lambda P: P.rows().group_by("film").derive(**{"sum(n)": "sum(n)"}), SCORES)


def test_a_call_that_is_repeated_sees_the_columns_derived_between():
    def program(P):
        return P.rows().group_by("team").derive(n="n * sum(n)", total="sum(n) + lag(n) * sum(n)")

    rows = [{"team": "a", "n": 1}, {"team": "a", "n": 2}]
    assert rlmc.run(program, rows).value[1] == {"team": "a", "n": 6, "total": 36}
