"""The operators and expressions, as a user meets them."""

import enum
from datetime import date, datetime, time
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

import dspy
import numpy
import pydantic
import pytest

import rlmc
from rlmc.testing import fake_model
from tests.provider import Provider

ROW = {
    "n": 7,
    "x": 2.5,
    "s": " Ab-12 ",
    "day": date(2024, 2, 29),
    "tags": ["a", "b"],
    "user": {"name": "Ann", "home": {"city": "Oslo"}},
    "Unit price": 3,
}


def value(program, P, rules=None, **options):
    return rlmc.run(program, P, model=fake_model(rules or {}), **options).value


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("n * 2 + 1 - n // 2 - n % 4", 9),
        ("-n / 2 ** 2", -1.75),
        ("1 < n <= 7 and not x > 3", True),
        ("n in [1, 7] and 'a' in tags and 'Z' not in s", True),
        ("'big' if n > 5 else 'small'", "big"),
        ("s.strip().lower().replace('-', '')[:3]", "ab1"),
        ("s.split('-')[5]", None),
        ("', '.join(tags) + f'!{n}'", "a, b!7"),
        ("len(tags) + round(x * 3) + int('3') + abs(-1)", 14),
        ("user.home.city.upper()", "OSLO"),
        ("user['name'].startswith(('A', 'B'))", True),
        ("user.age", None),
        ("col('Unit price') * 2", 6),
        (r"int(extract(s, '(\d+)')) + 1", 13),
        (r"s.matches('^ A') and not matches(s, 'z')", True),
        (r"sub(s, '\W', '')", "Ab12"),
        ("day.year + day.month + day.weekday()", 2029),
        ("day > '2024-02-01' and day <= date(2024, 2, 29)", True),
        ("(date('1 Mar 2024', '%d %b %Y') - day).days", 1),
        ("(day + days(1)).strftime('%m/%d')", "03/01"),
        ("max(n, x, 3) + min([4, 5])", 11),
        ("coalesce(user.age, n)", 7),
    ],
)
def test_expressions(expression, expected):
    assert value(lambda P: P.rows().select(it=expression), [ROW]) == [{"it": expected}]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("n + 1", None),
        ("n != 1", None),
        ("not n > 1", None),
        ("n in [1]", None),
        ("n > 1 or True", True),
        ("n > 1 and False", False),
        ("n > 1 and True", None),
        ("n is None", True),
        ("n == None", True),
        ("1 if n > 1 else 2", 2),
    ],
)
def test_none_propagates_as_in_sql(expression, expected):
    rows = value(lambda P: P.rows().select(it=expression), [{"n": None}, {"n": 1}])
    assert rows[0]["it"] is expected


@pytest.mark.parametrize("expression", ["6 // n", "9 ** (9 ** (9 - 9 * n))", lambda r: 1 / r["n"]])
def test_an_expression_that_raises_fails_its_row(expression):
    result = rlmc.run(lambda P: P.rows().derive(it=expression), [{"n": 0}, {"n": 1}])
    assert [failure.row for failure in result.failures] == [{"n": 0}]
    assert [row["n"] for row in result.partial] == [1] and not result.complete


def test_aggregates():
    rows = [{"k": "a", "n": None}, {"k": "b", "n": 1}, {"k": "a", "n": 4}, {"k": "a", "n": 4}]
    folds = ["count", "sum", "mean", "min", "max", "first", "list", "unique"]
    columns = {fold: f"{fold}(n)" for fold in folds}
    columns |= {"any": "any(n > 9)", "all": "all(n > 1)", "share": "sum(n == 4) / count()"}
    first, _ = value(lambda P: P.rows().group_by("k").agg(**columns), rows)
    assert list(first.values()) == ["a", 2, 8, 4, 4, 4, None, [None, 4, 4], [4], False, True, 2 / 3]


def test_parse():
    def program(P):
        pattern = "{day:%b %d, %Y} {at:%H:%M} {} by {user} {note}"
        return P.lines().parse(pattern, day=date, user=int).select("day", "at", "user", "note")

    assert value(program, "Feb  3, 2024 09:30 sent by 12 all is well") == [
        {
            "day": date(2024, 2, 3),
            "at": datetime(1900, 1, 1, 9, 30),
            "user": 12,
            "note": "all is well",
        }
    ]


def test_a_line_that_does_not_match_is_a_failed_row():
    def numbers(P):
        return P.lines().parse("n={n}", n=int)

    result = rlmc.run(numbers, "n=1\noops\nn=3")
    assert [(f.row["line"], f.operator) for f in result.failures] == [(2, "parse")]
    with pytest.raises(rlmc.Incomplete, match="1 row failed"):
        _ = result.value
    lenient = rlmc.run(lambda P: numbers(P).using(on_error="null"), "n=1\noops\nn=3")
    assert [row["n"] for row in lenient.value] == [1, None, 3] and len(lenient.failures) == 1
    assert rlmc.run(lambda P: numbers(P).limit(1), "n=1\noops").complete


def test_a_join_on_keys_prefixes_only_the_names_that_clash():
    inputs = {
        "a": [{"k": 1, "v": "x", "p": 1}, {"k": 2, "v": "y", "p": 2}],
        "b": [{"k": 1.0, "v": "z"}],
    }
    assert value(lambda P: P["a"].rows().join(P["b"].rows(), on="k", how="left"), inputs) == [
        {"k": 1, "left.v": "x", "p": 1, "right.v": "z"},
        {"k": 2, "left.v": "y", "p": 2, "right.v": None},
    ]


def test_long_integers_sort_exactly():
    rows = [{"n": 2**70 + step} for step in (2, 0, 1)]
    assert [row["n"] - 2**70 for row in value(lambda P: P.rows().sort("n"), rows)] == [0, 1, 2]


def test_outputs_are_validated_into_their_types():
    class Colour(enum.Enum):
        RED = "red"

    class Clause(pydantic.BaseModel):
        title: str
        due: date

    def program(P):
        typed = P.lines().map_llm("Read {text}", clauses=list[Clause], id=int, model=Colour)
        return (
            typed.explode("clauses").where("clauses.due.year == 2025 and model == 'red'").sort("id")
        )

    clauses = [{"title": "a", "due": "2025-01-02"}, {"title": "b", "due": "2026-01-02"}]
    [row] = value(program, "text", {"Read": {"clauses": clauses, "id": 9, "model": "RED"}})
    assert (row["clauses"], row["id"], row["model"]) == (Clause(**clauses[0]), 9, Colour.RED)


def test_an_answer_outside_its_bounds_fails_the_row():
    def program(P):
        return P.lines().map_llm("Rate {text}", stars=Annotated[int, pydantic.Field(le=5)])

    model = fake_model({"Rate": len})
    result = rlmc.run(program, "ok\nfar too good", model=model)
    assert [row["stars"] for row in result.partial] == [2]
    assert "less than or equal to 5" in result.failures[0].error
    lenient = rlmc.run(lambda P: program(P).using(on_error="null"), "far too good", model=model)
    assert lenient.value[0]["stars"] is None and lenient.failures


def test_only_named_columns_are_sent_with_labels_parameters_and_examples():
    @rlmc.program
    def program(P, topic: str, least: int = 0):
        labels = rlmc.Labels({"hot": "needs a reply today", "cold": "can wait"})
        asked = P.rows().where("n >= least").map_llm("On {topic}, {{x}}? {a} {b}", heat=labels)
        return asked.using(examples=[{"a": "Fire", "b": 0, "heat": "hot"}])

    rows = [{"a": "é", "b": 1, "n": 2, "secret": "hush"}, {"a": "no", "b": 1, "n": 1, "secret": ""}]
    with Provider({"On tax, {x}?": "cold"}) as provider:
        params = {"topic": "tax", "least": "2"}
        result = rlmc.run(program, rows, model=provider.model(), params=params)
    [call] = provider.calls
    assert result.value == [rows[0] | {"heat": "cold"}]
    assert call.prompt.endswith('1 {"a":"Fire","b":0}\n1 hot\n1 {"a":"é","b":1}')
    assert "needs a reply today" in call.prompt and "hush" not in call.prompt


def test_a_signature_and_a_model_for_each_operator():
    class Mood(dspy.Signature):
        """Name the mood."""

        text: str = dspy.InputField()
        mood: Literal["up", "down"] = dspy.OutputField(desc="how the writer feels")

    @rlmc.program
    def program(P):
        return P.lines().filter_llm("Short? {text}").using(model="cheap").map_llm(Mood)

    cheap = fake_model({"Short?": lambda text: len(text) < 4})
    rows = value(program, "Yay\nToo long", {"Name the mood.": "up"}, models={"cheap": cheap})
    assert [(row["text"], row["mood"]) for row in rows] == [("Yay", "up")]
    assert isinstance(program, dspy.Module)
    names = [name for name, _ in program.named_predictors()]
    assert names == ["operators['filter']", "operators['mood']"]


def test_a_row_of_nones_is_not_sent():
    result = rlmc.run(
        lambda P: P.rows().map_llm("Size? {t}", size=int),
        [{"t": None}, {"t": "ab"}],
        model=fake_model({"Size?": len}),
    )
    assert [row["size"] for row in result.value] == [None, 2] and "None" in result.notes[0]


def test_a_grouped_reduce_with_typed_outputs():
    def add(values):
        return {"total": sum(v.get("n", v.get("total")) for v in values), "ok": True}

    def program(P):
        return P.rows().reduce_llm("Add {n}", by="k", total=int, ok=bool).using(pack=3)

    rows = [{"k": "ba"[n % 2], "n": 1} for n in range(41)]
    assert value(program, rows, {"Add": add}) == [
        {"k": "b", "total": 21, "ok": True},
        {"k": "a", "total": 20, "ok": True},
    ]


@pytest.mark.parametrize("empty", ["", []])
def test_empty_input_gives_an_empty_result_and_no_request(empty):
    def program(P):
        kept = (P.rows() if empty == [] else P.lines()).filter_llm("Any? {text}")
        pairs = kept.join_llm(kept, "Same? {left.text} {right.text}", candidates=3)
        return {
            "rows": kept,
            "n": kept.count(),
            "all": kept.reduce_llm("Sum {text}"),
            "pairs": pairs,
        }

    result = rlmc.run(program, empty, model=fake_model({}))
    assert result.value == {"rows": [], "n": 0, "all": None, "pairs": []}
    assert result.usage.calls == 0


def kinds(P):
    return P.lines().map_llm("Kind? {text}", kind=Literal["person", "place"])


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda P: kinds(P).where("knid == 'place'"), "Did you mean 'kind'.*text, file, line"),
        (lambda P: kinds(P).where("kind == 'plaec'"), "Did you mean 'place'"),
        (lambda P: kinds(P).where("line == '3'"), "cannot be compared"),
        (lambda P: kinds(P).where("text"), "needs a condition"),
        (lambda P: kinds(P).where("line = 3"), "not an expression"),
        (lambda P: kinds(P).where("__import__('os')"), "no function"),
        (lambda P: kinds(P).where("text.__class__"), "cannot hold"),
        (lambda P: kinds(P).where("matches(text, '(')"), "not a regular expression"),
        (lambda P: kinds(P).derive(x="text + line"), "mixes str and int"),
        (lambda P: kinds(P).derive(x="text.lowr()"), "Did you mean 'lower'"),
        (lambda P: kinds(P).agg(x="sum(text)"), "sum needs number"),
        (lambda P: kinds(P).agg(x="line"), "differs from row to row"),
        (lambda P: kinds(P).agg(x="count(line > 1)"), r"Write sum\(line > 1\)"),
        (lambda P: kinds(P).explode("text"), "explode needs list"),
        (lambda P: kinds(P).limit(-1), "whole number"),
        (lambda P: kinds(P).limit(1).using(pack=1), "straight after a semantic operator"),
        (lambda P: kinds(P).filter("line > 1"), "Did you mean 'filter_llm'"),
        (lambda P: P.lines().filter_llm("Is it spam?"), "names no column"),
        (lambda P: P.lines().filter_llm("Spam? {txt}"), "Did you mean 'text'"),
        (lambda P: P.lines().filter_llm("Spam? {text"), "no partner"),
        (lambda P: P.lines().map_llm("Kind? {text}"), "needs an output"),
        (lambda P: P.lines().map_llm("Kind? {text}", model="x"), r"go in \.using"),
        (lambda P: P.lines().join_llm(P.lines(), "Same? {left.text}"), "only the left side"),
        (lambda P: P["other"].lines(), "no input 'other'"),
        (lambda P: P.lines().limit(1 // 0), "ZeroDivisionError"),
    ],
)
def test_mistakes_are_refused_with_their_line(program, message):
    with pytest.raises(rlmc.Refused, match=message) as refusal:
        rlmc.run(program, "Who?", model=fake_model({}))
    assert f"test_language.py:{program.__code__.co_firstlineno}:" in str(refusal.value)


@pytest.mark.parametrize(
    ("params", "message"),
    [({}, "needs a value"), ({"n": "x"}, "is int"), ({"m": 1}, "no parameter 'm'")],
)
def test_bad_parameters_are_refused(params, message):
    def program(P, n: int):
        return P.lines().limit(n)

    with pytest.raises(rlmc.Refused, match=message):
        rlmc.run(program, "a", params=params)


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Shirt(pydantic.BaseModel, use_enum_values=True):
    size: Size


@pytest.mark.parametrize(
    ("kind", "answer", "test"),
    [
        (list[Size], ["s"], "'s' in x and x[0] in x and 'l' not in x"),
        (list[Size], ["s", "s"], "x == ['s', 's'] and x.count('s') == 2"),
        (Size, "s", "x == wanted and x in [wanted]"),
        (Shirt, {"size": "s"}, "x.size == 's'"),
        (tuple[int, int], [1, 2], "x == [1, 2]"),
        (list[date], ["2024-02-29"], "'2024-02-29' in x and '2024-03-01' not in x"),
        (date, "2024-02-29", "x in ['2024-02-28', '2024-02-29']"),
        (time, "09:30", "x == '09:30' and x in ['09:30'] and x < '10:00'"),
        (UUID, str(UUID(int=1)), f"x == '{UUID(int=1)}'"),
        (Decimal, "19.99", "x == 19.99 and x <= 19.99 and x in [19.99] and not x != 19.99"),
        (Decimal, "19.99", "x * 1.1 == 21.989 and x + 0.01 == 20 and x / 2.0 == 9.995"),
    ],
)
def test_a_typed_answer_equals_what_an_expression_can_write(kind, answer, test):
    def program(P, wanted: Size = Size.SMALL):
        return P.lines().map_llm("What? {text}", x=kind).where(test).count()

    assert value(program, "a", {"What?": answer}) == 1


def test_enums_have_a_maximum_and_times_an_order():
    def program(P):
        rows = P.lines().parse("{at:%H:%M} {size}", at=time, size=Size)
        return rows.sort("at").agg(first="first(size)", most="max(size)")

    assert value(program, "10:00 s\n9:00 l") == [{"first": Size.LARGE, "most": "s"}]


def test_a_decimal_joins_the_float_that_is_written_the_same():
    def program(P):
        return P["paid"].lines().parse("{sum}", sum=Decimal).join(P["due"].rows(), on="sum").count()

    assert value(program, {"paid": "19.99", "due": [{"sum": 19.99}, {"sum": 19.98}]}) == 1


def test_a_chain_of_joins_never_overwrites_a_column():
    def program(P):
        a, b, c, d = (P[name].rows() for name in "abcd")
        return a.join(b, on="key").join(c, on="key").join(d, on="key")

    with pytest.raises(rlmc.Refused, match=r"two columns named 'left\.name'"):
        value(program, {name: [{"key": 1, "name": name}] for name in "abcd"})


def test_an_async_function_fails_its_rows():
    async def never(row):
        return False

    result = rlmc.run(lambda P: P.lines().where(never), "a")
    assert result.partial == [] and "is async" in result.failures[0].error


def test_numpy_numbers_from_a_function_join_and_sort():
    def program(P):
        rows = P.rows().select(n=lambda row: numpy.int64(row["n"]))
        return rows.join(P.rows(), on="n").sort("n")

    assert value(program, [{"n": 10}, {"n": 9}]) == [{"n": 9}, {"n": 10}]
