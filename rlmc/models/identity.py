"""What tells one model from another in the cache's key."""

import hashlib
import json
import os
import re
import uuid
import weakref
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from rlmc.models.credentials import public_address
from rlmc.models.routing import Route
from rlmc.secret_names import SECRET_NAME

_NEVER_SENT = ("max_tokens", "max_completion_tokens", "n", "rollout_id")
_TRACING = re.compile(r"user-agent|referer|x-title|request-id|correlation|trace", re.IGNORECASE)
# Of the names that end in "key", these hold a login. Others, such as a gateway's virtual key or
# an engine's `answer_key`, may choose the answer, so they go into a one-way hash.
_LOGIN_KEY = re.compile(r"(^|api|access|secret|private|subscription)[-_]?key$", re.IGNORECASE)
_UNREADABLE = "unreadable "
_engine_states: dict[int, str | None] = {}


def identity_of(lm: Any, route: Route, settings: Mapping[str, Any]) -> list[Any]:
    sampling = {name: value for name, value in settings.items() if name not in _NEVER_SENT}
    engine = (lm.engine or lm.async_engine) if route.is_custom else None
    address = public_address(route.address) if route.address else None
    kind = None if engine is None else type(engine).__name__
    variant = _routing(route) if engine is None else _engine_state(engine)
    identity = [lm.model, address, kind, sampling, lm.kwargs.get("rollout_id")]
    return [*identity, variant] if variant else identity


def is_lasting(identity: list[Any]) -> bool:
    """Whether another process would give the same model the same identity."""
    return not str(identity[-1]).startswith(_UNREADABLE)


def _routing(route: Route) -> str | None:
    """A hash of the headers and parameters by which a gateway may pick a model."""
    found = dict(parse_qsl(urlsplit(route.address or "").query))
    for option in ("headers", "extra_headers", "extra_query"):
        found |= route.clients.get(option) or {}
    found = {name.lower(): str(value) for name, value in found.items() if not _TRACING.search(name)}
    found.pop("api-version", None)
    return _hash(_without_logins(found))


def _engine_state(engine: Any) -> str | None:
    """A hash of its attributes when it was first seen, since counters and logs change later."""
    if type(engine).__module__.startswith("rlmc."):  # each fake model has a name of its own
        return None
    if id(engine) in _engine_states:
        return _engine_states[id(engine)]
    try:
        state = _hash(engine.dump_state() if hasattr(engine, "dump_state") else _as_data(engine))
    except (TypeError, ValueError, RecursionError):
        state = _UNREADABLE + uuid.uuid4().hex
    if hasattr(engine, "__weakref__"):
        _engine_states[id(engine)] = state
        weakref.finalize(engine, _engine_states.pop, id(engine), None)
    return state


def _as_data(value: Any) -> Any:
    """An object as JSON data. Raises TypeError for a function, a lock, a socket and the like."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if callable(value):
        raise TypeError("a function's behaviour cannot be read")
    return _without_logins(vars(value))


def _without_logins(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in settings.items()
        if not (_LOGIN_KEY if name.lower().endswith("key") else SECRET_NAME).search(name)
    }


def _hash(state: Any) -> str | None:
    text = json.dumps(state, default=_as_data, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest() if state else None
