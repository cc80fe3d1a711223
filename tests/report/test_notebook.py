"""Notebook views, and results as DataFrames and models."""

import enum
from datetime import date, datetime
from typing import Literal

import pandas as pd
import polars as pl
import pydantic
import pytest
from bs4 import BeautifulSoup

import rlmc
from rlmc.lang.handle import Input
from rlmc.testing import fake_model
from tests.report.examples import MARKUP, items, model, parity


class Colour(enum.Enum):
    RED = "red"


class Part(pydantic.BaseModel):
    size: int
    colour: Colour


def shown(thing):
    return BeautifulSoup(thing._repr_html_(), "lxml")


def cells(view):
    return [[cell.text for cell in row.select("td")] for row in view.select("tbody tr")]


def of_column(values):
    return rlmc.run(
        lambda P: P.lines().select(v=lambda row: values[row["line"] - 1]), "a\n" * len(values)
    )


def test_a_query_shows_its_plan_and_columns_with_no_input_or_model():
    view = shown(parity(Input()).group_by("kind").agg(n="count()"))
    assert 'map_llm(kind: "Odd or even?")' in view.pre.text
    assert cells(view) == [["kind", "'odd' | 'even'"], ["n", "int"]]


def test_a_program_shows_the_columns_that_it_adds_to_any_table():
    @rlmc.program
    def about(P, topic: str):
        return P.rows().map_llm(MARKUP[:20] + " Is {body} about {topic}?", yes=bool)

    view = shown(about)
    assert cells(view) == [["*", "the input's other columns"], ["yes", "bool"]]
    assert MARKUP[:20] in view.pre.text


def test_a_mistake_in_a_query_is_shown_not_raised():
    assert "Did you mean 'kind'?" in shown(parity(Input()).select("kind").sort("knd")).text


def test_a_result_shows_its_first_rows_as_text():
    view = shown(rlmc.run(parity, [MARKUP, *items(range(99))], model=model()))
    assert len(cells(view)) == 20 and cells(view)[0][0] == MARKUP
    assert "The first 20 of 100 rows" in view.text and not view.select("script, img")


def test_an_incomplete_result_says_so_and_does_not_convert():
    result = rlmc.run(parity, items(range(99)), model=model(), budget=rlmc.Budget(calls=1))
    assert "Incomplete: it was stopped by the cap on requests" in shown(result).text
    for convert in (result.to_pandas, result.to_polars, lambda: result.to_pydantic(Part)):
        with pytest.raises(rlmc.Incomplete):
            convert()


def test_several_outputs_are_shown_and_converted_by_name():
    result = rlmc.run(lambda P: {"rows": P.lines().select("text"), "n": P.lines().count()}, "a\nb")
    assert cells(shown(result)) == [["a"], ["b"]] and shown(result).select_one(".text").text == "2"
    assert result.to_polars("rows")["text"].to_list() == ["a", "b"]
    for output, message in [(None, "Name one"), ("row", "Did you mean"), ("n", "not rows")]:
        with pytest.raises(rlmc.Refused, match=message):
            result.to_pandas(output)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_dataframe_comes_back_as_it_went_in(library):
    frame = library.DataFrame(
        {"n": [1, 2], "x": [0.5, None], "s": ["a", None], "at": [datetime(2024, 1, 2, 3)] * 2}
    )
    result = rlmc.run(lambda P: P.rows(), frame)
    assert (result.to_pandas() if library is pd else result.to_polars()).equals(frame)


@pytest.mark.parametrize(
    "values",
    [
        [2**60 + 1, None],
        [True, None],
        [2**60 + 1, 0.5],
        [10**40, 1],
        [1, "one"],
        [True, 2],
        [date(2024, 1, 2), datetime(2024, 1, 2, 3)],
        [[1], [], ["a"]],
        [*[None] * 200, "late"],
    ],
)
def test_no_value_is_changed_to_fit_a_column(values):
    result = of_column(values)
    in_pandas = [None if v is pd.NA or v != v else v for v in result.to_pandas()["v"].tolist()]
    assert repr(in_pandas) == repr(result.to_polars()["v"].to_list()) == repr(values)


def test_a_key_that_only_a_later_value_has_is_kept():
    assert of_column([{"a": 1}, {"b": 2}]).to_polars()["v"][1]["b"] == 2


def test_a_result_with_no_rows_keeps_its_columns():
    result = rlmc.run(
        lambda P: parity(P).where("line < 0").select("line", "kind"), "a 1", model=model()
    )
    assert result.to_polars().schema == {"line": pl.Int64, "kind": pl.String}
    assert list(result.to_pandas()) == ["line", "kind"] and result.to_pandas()["line"].dtype == int


def test_models_and_enums_become_plain_in_frames_and_stay_typed_in_models():
    class Row(pydantic.BaseModel):
        text: str = pydantic.Field(alias="Text")
        part: Part

    class Strict(pydantic.BaseModel):
        text: Literal["a"]

    fake = fake_model({"Which": {"part": {"size": 3, "colour": "red"}}})
    result = rlmc.run(lambda P: P.lines().map_llm("Which? {text}", part=Part), "a\nb", model=fake)
    assert (
        result.to_polars()["part"][0]
        == result.to_pandas()["part"][0]
        == {"size": 3, "colour": "red"}
    )
    assert result.to_pydantic(Row)[1] == Row(Text="b", part=Part(size=3, colour=Colour.RED))
    with pytest.raises(rlmc.Error, match="Row 2 is not a valid Strict: text"):
        result.to_pydantic(Strict)


def test_an_answer_that_is_a_list_converts(scripted):
    result = scripted("Final = [{'size': 3, 'colour': 'red'}]").ask(returns=list[Part])
    assert result.to_pandas().to_dict("records") == [{"size": 3, "colour": "red"}]
    assert result.to_pydantic(Part) == result.value
