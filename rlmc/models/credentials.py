"""Which settings are secret, and how to keep them out of messages, records and cache keys."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from rlmc.models.model import Model, own_key
from rlmc.secret_names import SECRET_NAME

_KEY_SHAPE = re.compile(r"\b(?:sk-(?=[\w*-]*[\d*])|AIza)[\w*-]{20,}", re.ASCII)
_IN_ADDRESS = re.compile(r"(?<=://)[^/\s@]+@|(?<=key=)[^&\s]+")
SHORTEST_SECRET = 8  # shorter ones, such as "none", are placeholders and ordinary words


def secrets_of(model: Model) -> Iterator[str]:
    """Whatever could be a credential in a model's settings."""
    settings = getattr(model.name, "kwargs", {})
    for name, value in settings.items():
        if name.endswith("headers") and isinstance(value, Mapping):
            yield from map(str, value.values())
        elif isinstance(value, str) and SECRET_NAME.search(name):
            yield value
    address = urlsplit(model.api_base or settings.get("api_base") or "")
    yield from (own_key(model) or "", address.password or "")
    yield from dict(parse_qsl(address.query)).values()


def known_secrets(given: Iterable[Any] = ()) -> list[str]:
    """These and the environment's, longest first, so that hiding one leaves no part of another."""
    named = [value for name, value in os.environ.items() if SECRET_NAME.search(name)]
    texts = {each.strip().removeprefix("Bearer ") for each in (*named, *given) if type(each) is str}
    return sorted((text for text in texts if len(text) >= SHORTEST_SECRET), key=len, reverse=True)


def hide(text: str, secrets: Iterable[str]) -> str:
    """Hide these secrets, and anything shaped like a provider's key."""
    for secret in secrets:
        text = text.replace(secret, "[hidden]")
    return _KEY_SHAPE.sub("[hidden]", text) if "sk-" in text or "AIza" in text else text


def scrub(message: str, secrets: Iterable[Any] = ()) -> str:
    """An error message that is safe to show. Servers quote the key or address that they reject."""
    return _IN_ADDRESS.sub("[hidden]", hide(message, known_secrets(secrets)))


def public_address(address: str) -> str:
    """Without the user, password or query, any of which may hold a key."""
    parts = urlsplit(address)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
