"""Ollama cuts a prompt that is too long and reports success, so its context has to be asked for."""

import json
import urllib.request
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit

from rlmc.models.routing import Route

_DEFAULT_ADDRESS = "http://localhost:11434/v1"


def is_ollama(route: Route, response: Any = None) -> bool:
    """By its name or its usual port, or at any address by the mark on its replies."""
    mark = (getattr(response, "provider_data", None) or {}).get("system_fingerprint")
    is_named = route.provider.startswith("ollama") or ":11434" in (route.address or "")
    return is_named or mark == "fp_ollama"


def loaded_context(route: Route) -> int | None:
    """The context with which the model is running, which is often far less than it could take.

    Only a loaded model is listed, so ask after a reply. None if the server does not say.
    """
    parts = urlsplit(route.address or _DEFAULT_ADDRESS)
    url = parts._replace(path=parts.path.rstrip("/").removesuffix("/v1") + "/api/ps").geturl()
    request = urllib.request.Request(url)
    if key := route.clients.get("api_key"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    names = (route.model.lower(), f"{route.model.lower()}:latest")
    try:
        with urllib.request.urlopen(request, timeout=5) as response:
            loaded = [m for m in json.load(response)["models"] if m["name"].lower() in names]
        return int(loaded[0]["context_length"]) or None
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        return None
