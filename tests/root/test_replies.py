import pytest

from rlmc.root.code.replies import read_reply


def block(code, language="python"):
    return f"```{language}\n{code}\n```\n"


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("The answer is 3.", ""),
        (block('{"a": 1}', "json"), ""),
        ("Look first.\n" + block("x = 1") + "Then we will know.", "x = 1"),
        (block("x = 1", ""), "x = 1"),
        (block("x = 1", "repl"), "x = 1"),
        (block("x = 1", "Python").replace("\n", "\r\n"), "x = 1"),
        ("Here: ```python\nx = 1```", "x = 1"),
        ("```python\nx = 1\n", "x = 1"),
        ("1. Count:\n   ```python\n   if x:\n       y = 1\n   ```", "if x:\n    y = 1"),
        ("A line looks like\n" + block("a | b", "") + block("x = 1"), "x = 1"),
        (block("x = 1") + "And then:\n" + block("Final = x"), "x = 1\nFinal = x"),
        (block('x = """\n```\n"""'), 'x = """\n```\n"""'),
        (block("def f(:") + "Oops.", "def f(:"),
    ],
)
def test_the_code_is_found(reply, code):
    reading = read_reply(reply)
    assert (reading.code, reading.dropped) == (code, False)


@pytest.mark.parametrize(
    "rest",
    [
        "Output:\n42\n",
        "**Output:** 42\n" + block("Final = x"),
        block("42", "output") + block("Final = x"),
        block("42", "") + block("Final = x"),
        "That gives 42, so\n" + block("Final = 42"),
    ],
)
def test_what_follows_an_invented_output_is_dropped(rest):
    reading = read_reply(block("print(x)") + rest)
    assert (reading.code, reading.dropped) == ("print(x)", True)
    assert "42" not in reading.kept
