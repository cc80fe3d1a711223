"""Turn the declarations of a run's options into flags, and flags into options."""

import argparse
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rlmc.errors import Refused
from rlmc.models.model import Model
from rlmc.runtime.options import OPTIONS, Option, Options, options_of


def _price(text: str) -> tuple[float, float]:
    sent, received = map(float, text.split(","))
    return sent, received


# Each of these describes one model, and takes ALIAS= in front to describe another.
MODEL_FLAGS: dict[str, tuple[str, Callable[[str], Any], str]] = {
    "api_base": ("URL", str, "an OpenAI-compatible server"),
    "api_key_env": ("VARIABLE", str, "the environment variable that holds this model's key"),
    "effort": ("LEVEL", str, "how much it reasons: none, minimal, low, medium, high, xhigh or max"),
    "price": ("IN,OUT", _price, "dollars a million input and output tokens"),
    "context": ("TOKENS", int, "the size of the model's context"),
    "rpm": ("N", float, "at most this many requests a minute"),
    "tpm": ("N", float, "at most this many tokens a minute"),
    "timeout": ("SECONDS", float, "after which a request counts as stalled"),
}


_CAPS: dict[str, tuple[type, str, str]] = {
    "usd": (float, "DOLLARS", "the most that is spent (default, with no other cap: $1)"),
    "calls": (int, "N", "requests, retries included"),
    "tokens": (int, "N", "input and output together"),
    "seconds": (float, "SECONDS", "from when the plan is made"),
}
_OBJECTS = ("model", "models", "root_model", "budget")  # each is built from several flags
_COMMON = ("usd", "sample")  # with --model and --json, these come before the groups in --help


def declare(parser: argparse.ArgumentParser, *commands: str) -> None:
    """Add a flag for each option that any of these commands takes."""
    group = parser.add_argument_group(
        "model", "ALIAS=VALUE sets these, and --model, for using(model='ALIAS')"
    )
    about = "such as openai/MODEL (default: $RLMC_MODEL, or else the small embedded model)"
    parser.add_argument("--model", action="append", default=[], metavar="NAME", help=about)
    for name, (metavar, _, about) in MODEL_FLAGS.items():
        group.add_argument(_flag(name), action="append", default=[], metavar=metavar, help=about)
    if commands[0] in OPTIONS["root_model"].commands:
        group = parser.add_argument_group("root model", "it inherits none of --model's flags")
        group.add_argument("--root-model", metavar="NAME", help=OPTIONS["root_model"].text)
        for name, (metavar, _, about) in MODEL_FLAGS.items():
            group.add_argument(_flag(f"root_{name}"), metavar=metavar, help=about)

    group = parser.add_argument_group("other caps")
    for unit, (kind, metavar, about) in _CAPS.items():
        place = parser if unit in _COMMON else group
        place.add_argument(f"--max-{unit}", type=kind, metavar=metavar, help=about)

    execution, limits = map(parser.add_argument_group, ["execution", "a root model's code"])
    for name, option in options_of(*commands).items():
        group = execution if name in Options.__annotations__ else limits
        for flag in option.flags.split(", ") if option.flags and name not in _OBJECTS else ():
            _add(parser if name in _COMMON else group, flag, option)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def declare_cache(parser: argparse.ArgumentParser) -> None:
    _add(parser, "--cache DIR", OPTIONS["cache"])


def read(args: argparse.Namespace) -> dict[str, Any]:
    """The options that the flags give. The run validates them."""
    from rlmc.runtime.budget import Budget

    given = {name: getattr(args, name, None) for name in OPTIONS}
    given |= {name: False for name in OPTIONS if getattr(args, f"no_{name}", False)}
    models, caps = _models(args), {unit: getattr(args, f"max_{unit}") for unit in _CAPS}
    given |= {"model": models.pop("", None), "models": models, "budget": Budget(**caps)}
    given["root_model"] = _root_model(args)
    return {name: value for name, value in given.items() if value is not None}


def _add(group: argparse._ActionsContainer, declared: str, option: Option) -> None:
    flag, _, metavar = declared.partition(" ")
    about = option.text.replace("%", "%%")
    if not metavar:
        about = f"neither read nor keep a {flag[5:]}" if flag.startswith("--no-") else about
        group.add_argument(flag, action="store_true", default=None, help=about)
        return
    action = "append" if metavar.endswith("...") else "store"
    kind = str if option.values.is_text else _number_or_text
    group.add_argument(flag, action=action, type=kind, metavar=metavar.rstrip("."), help=about)


def _number_or_text(text: str) -> Any:
    for kind in int, float:
        with suppress(ValueError):
            return kind(text)
    return text


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _setting(name: str, text: str) -> Any:
    metavar, convert, _ = MODEL_FLAGS[name.removeprefix("root_")]
    try:
        return convert(text)
    except ValueError:
        raise Refused(f"{_flag(name)} takes {metavar}, not {text!r}.") from None


def _root_model(args: argparse.Namespace) -> Model | None:
    texts = {name: getattr(args, f"root_{name}", None) for name in MODEL_FLAGS}
    given = {name: _setting(f"root_{name}", text) for name, text in texts.items() if text}
    if model := getattr(args, "root_model", None):
        return Model(model, **given)
    for flag in (_flag(f"root_{name}") for name in given):
        raise Refused(f"{flag} describes a root model. Give --root-model NAME too.")
    return None


def _models(args: argparse.Namespace) -> dict[str, Any]:
    names = dict(map(_split, args.model))
    if default := os.environ.get("RLMC_MODEL"):
        names.setdefault("", default)
    settings: dict[str, dict[str, Any]] = {alias: {} for alias in names}
    for flag in MODEL_FLAGS:
        for alias, text in map(_split, getattr(args, flag)):
            if alias not in names:
                wanted = f"--model {alias}=NAME" if alias else "--model NAME"
                raise Refused(f"{_flag(flag)} describes a model. Give {wanted} too.")
            settings[alias][flag] = _setting(flag, text)
    # Someone who points openai/... at their own server does not expect an alias to leave it.
    if "api_base" in (main := settings.get("", {})):
        server = {flag: main[flag] for flag in ("api_base", "api_key_env") if flag in main}
        for alias, name in names.items():
            if name.startswith("openai/") and "api_base" not in settings[alias]:
                settings[alias] = server | settings[alias]
    return {alias: Model(name, **settings[alias]) for alias, name in names.items()}


def _split(text: str) -> tuple[str, str]:
    alias, equals, value = text.partition("=")
    return (alias, value) if equals and alias.isidentifier() else ("", text)
