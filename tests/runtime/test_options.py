"""One declaration gives an option its validation, its flag and its help."""

import argparse
import inspect

import pytest

import rlmc
from rlmc.cli import options as flags
from rlmc.runtime.options import COMMANDS, OPTIONS, options_of


def read(command, *words):
    parser = argparse.ArgumentParser()
    flags.declare(parser, command)
    return flags.read(parser.parse_args(words))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_the_flags_of_its_options(command):
    parser = argparse.ArgumentParser()
    flags.declare(parser, command)
    shown = parser.format_help()
    for name, option in OPTIONS.items():
        for flag in filter(None, option.flags.split(", ")):
            assert (f"[{flag.split()[0]}" in shown) == (command in option.commands), name


def test_flags_become_values():
    words = "--pack 5 --within 0.1 --disable fuse --disable 7 --no-cache --cache x --no-record"
    given = read("run", *words.split(), "--cluster", "8786")
    del given["budget"], given["models"]
    assert given == {
        "pack": 5,
        "within": 0.1,
        "disable": ["fuse", "7"],
        "cache": False,
        "record": False,
        "cluster": "8786",
    }


@pytest.mark.parametrize(
    ("option", "value"), [("concurrency", 0), ("concurrency", True), ("seed", 1.5), ("within", "x")]
)
def test_a_bad_value_is_refused_in_the_same_words_either_way(option, value, command, save):
    with pytest.raises(rlmc.Refused, match=f"{option} is a") as refusal:
        rlmc.run(lambda P: P.lines(), "a", **{option: value})
    program, text = save("p.py", "def f(P): return P.lines()"), save("in.txt", "a")
    status, _, err = command("run", f"{program}:f", text, f"--{option}", value)
    assert status == 2 and str(refusal.value).partition(", not")[0] in err


def test_an_option_of_another_command_is_refused():
    with pytest.raises(rlmc.Refused, match=r"max_depth does not apply to run\. It goes with ask"):
        rlmc.run(lambda P: P.lines(), "a", max_depth=1)


@pytest.mark.parametrize(("function", "command"), [("run", "run"), ("tune", "tune")])
def test_help_lists_the_options(function, command):
    text = inspect.getdoc(getattr(rlmc, function))
    assert [name for name in OPTIONS if f"\n    {name}: " in text] == list(options_of(command))
