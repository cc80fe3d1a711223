"""Bad arguments are refused with the cause."""

import re

import dspy
import pydantic
import pytest

import rlmc
from rlmc.testing import fake_model
from tests.provider import Provider
from tests.word_counts import RULES, word_count


@pytest.fixture
def provider():
    with Provider(RULES) as running:
        yield running


@pytest.mark.parametrize("option", ["params", "models"])
def test_an_option_that_is_not_a_dict_is_refused(option):
    with pytest.raises(rlmc.Refused, match=f"{option} is a dict"):
        rlmc.run(word_count, ["a"], **{option: ["cheap"]})


def test_a_type_that_pydantic_cannot_use_is_refused_with_the_cause():
    class Order(pydantic.BaseModel):
        item: "Undefined"  # noqa: F821

    with pytest.raises(rlmc.Refused, match=r"output order cannot be used.*not fully defined"):
        rlmc.run(lambda P: P.documents().map_llm("What? {text}", order=Order), ["a"])


@pytest.mark.parametrize(
    ("program", "options", "message"),
    [
        (lambda P: P.grep(re.compile("a")), {}, "pattern is text"),
        (lambda P: P.chunks(at=re.compile("a")), {}, "pattern is text"),
        (lambda P: P.search(["a", "b"]), {}, "query is text"),
        (word_count, {"disable": True}, "disable is a list"),
        (word_count, {"cache": 0}, "cache is a folder"),
    ],
)
def test_an_argument_of_the_wrong_type_is_refused(program, options, message):
    with pytest.raises(rlmc.Refused, match=message):
        rlmc.run(program, "a", model=fake_model(RULES), **options)


@pytest.mark.parametrize("extra", [{"n": 2}, {"max_tokens": 9000}])
def test_a_setting_that_would_undo_the_output_limit_is_refused(provider, extra):
    model = dspy.LM("openai/sim", api_base=provider.url, extra_body=extra)
    with pytest.raises(rlmc.Refused, match="out of extra_body"):
        rlmc.run(word_count, "a", model=model)


@pytest.mark.parametrize("spell", ["Is it like {}? {{text}}".format, "Like %s? {text}".__mod__])
def test_a_query_inside_a_string_is_refused(spell):
    with pytest.raises(rlmc.Refused, match="cannot go into a string"):
        rlmc.run(lambda P: P.lines().filter_llm(spell(word_count(P))), "a", model=fake_model(RULES))


def test_a_column_with_spaces_around_its_name_can_be_named():
    def program(P):
        return P.rows().map_llm("Repeat {Comment }", said=str)

    model = fake_model({"Repeat": str.upper})
    assert rlmc.run(program, [{"Comment ": "a"}], model=model).value[0]["said"] == "A"
    with pytest.raises(rlmc.Refused, match="could be the column 'Comment ' or 'Comment'"):
        rlmc.run(program, [{"Comment ": "a", "Comment": "b"}], model=model)
