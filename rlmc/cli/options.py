"""The flags that every command which asks a model shares."""

import argparse
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rlmc.errors import Refused

if TYPE_CHECKING:
    from rlmc.runtime.session import Options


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


def declare(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model", "ALIAS=VALUE sets these for using(model='ALIAS')")
    about = "such as openai/MODEL (default: $RLMC_MODEL, or else the small embedded model)"
    group.add_argument("--model", action="append", default=[], metavar="NAME", help=about)
    for name, (metavar, _, about) in MODEL_FLAGS.items():
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, action="append", default=[], metavar=metavar, help=about)

    group = parser.add_argument_group("budget", "with none of these, a priced model stops at $1")
    group.add_argument("--max-usd", type=float, metavar="DOLLARS")
    group.add_argument("--max-calls", type=int, metavar="N", help="requests, retries included")
    group.add_argument("--max-tokens", type=int, metavar="N", help="input and output together")
    group.add_argument("--max-seconds", type=float, metavar="SECONDS")

    group = parser.add_argument_group("execution")
    group.add_argument("--concurrency", type=int, metavar="N", help="requests in flight (32)")
    group.add_argument("--pack", type=int, metavar="N", help="the most rows in a request (50)")
    about = "switch an optimizer rule off"
    group.add_argument("--disable", action="append", default=[], metavar="RULE", help=about)
    about = "a Dask scheduler, whose workers ask the models and read the files"
    group.add_argument("--cluster", metavar="ADDRESS", help=about)
    declare_cache(group)
    group.add_argument("--no-cache", action="store_true", help="read and keep nothing")
    group.add_argument("--no-record", action="store_true", help="keep no record for `rlmc report`")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def declare_cache(parser: argparse._ActionsContainer) -> None:
    about = "where answers and records are kept (default: $RLMC_CACHE, or else your cache folder)"
    parser.add_argument("--cache", metavar="DIR", help=about)


def read(args: argparse.Namespace) -> "Options":
    from rlmc.runtime.budget import Budget

    models = _models(args)
    caps = {unit: getattr(args, f"max_{unit}") for unit in ("usd", "calls", "tokens", "seconds")}
    return {
        "model": models.pop("", None),
        "models": models,
        "budget": Budget(**caps),
        "cache": False if args.no_cache else args.cache,
        "record": False if args.no_record else None,
        "concurrency": args.concurrency,
        "pack": args.pack,
        "disable": args.disable,
        "cluster": args.cluster,
    }


def model_setting(name: str, text: str, prefix: str = "--") -> Any:
    metavar, convert, _ = MODEL_FLAGS[name]
    try:
        return convert(text)
    except ValueError:
        raise Refused(f"{prefix}{name} takes {metavar}, not {text!r}.") from None


def _models(args: argparse.Namespace) -> dict[str, Any]:
    from rlmc.models.model import Model

    names = dict(map(_split, args.model))
    if default := os.environ.get("RLMC_MODEL"):
        names.setdefault("", default)
    settings: dict[str, dict[str, Any]] = {alias: {} for alias in names}
    for flag in MODEL_FLAGS:
        for alias, text in map(_split, getattr(args, flag)):
            if alias not in names:
                wanted = f"--model {alias}=NAME" if alias else "--model NAME"
                raise Refused(f"--{flag.replace('_', '-')} describes a model. Give {wanted} too.")
            settings[alias][flag] = model_setting(flag, text)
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
