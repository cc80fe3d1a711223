"""All that rlmc takes from DSPy beyond its public API. A new DSPy can break only this module.

tests/models/test_dspy_internals.py names whatever has moved.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import dspy
from dspy._vendor.lm15.providers.anthropic import anthropic_adaptive_class
from dspy._vendor.lm15.providers.base import batch_entry_http, batch_entry_request
from dspy._vendor.lm15.providers.openai import openai_model_has_cache_options
from dspy._vendor.lm15.result import response_to_events
from dspy._vendor.lm15.serde import request_to_dict
from dspy._vendor.lm15.types import EFFORT_THINKING_BUDGETS
from dspy.clients import execution
from dspy.clients.backend_selection import BackendSelection, compatibility_model, select_backend
from dspy.clients.engines import AsyncLiteLLMEngine, AsyncLM15Engine
from dspy.clients.model_metadata import model_info
from dspy.clients.requests import build_request, generation_options
from dspy.utils.callback import _get_active_callbacks as active_callbacks
from dspy.utils.callback import with_callbacks

__all__ = [
    "EFFORT_THINKING_BUDGETS",
    "AsyncLM15Engine",
    "active_callbacks",
    "anthropic_adaptive_class",
    "build_request",
    "generation_options",
    "model_info",
    "openai_model_has_cache_options",
    "request_to_dict",
    "response_to_events",
    "with_callbacks",
]

pick_engine = execution._engine
"""DSPy's own choice for a call: `(lm, call, asynchronous)` gives an engine and its provider."""


def replace_pick_engine(picker: Callable[[Any, Any, bool], tuple[Any, Any]]) -> None:
    execution._engine = picker


def settings_of(lm: Any, call: Any) -> dict[str, Any]:
    """An LM's settings, with those of one of the calls that `pick_engine` is given."""
    return {**lm.kwargs, **call.options}


def request_for(lm: Any, system: str, turns: Sequence[Any], options: dict[str, Any]) -> Any:
    """What DSPy would send for these messages. `options` override the LM's settings."""
    return build_request(lm, SimpleNamespace(system=system or None, messages=turns), options)


def add_to_trace(calls: Iterable[tuple[Any, dict[str, Any], dict[str, Any]]]) -> None:
    """Show optimizers each predictor with its inputs and outputs, as a call of it would."""
    trace, most = dspy.settings.trace, dspy.settings.max_trace_size
    if trace is not None and most > 0:
        trace += [(by, inputs, dspy.Prediction(**outputs)) for by, inputs, outputs in calls]
        del trace[:-most]


def calling_modules() -> Sequence[Any]:
    """The DSPy modules whose calls are under way, outermost first."""
    return dspy.settings.caller_modules or ()


class ClientChoice:
    """DSPy's choice of client for an LM, made offline. A custom engine has none.

    With `request`, it allows for settings that only litellm can send.
    """

    def __init__(self, lm: Any, request: Any = None) -> None:
        self.is_custom = not isinstance(lm.engine, str)
        no_client = BackendSelection(native=False, model_type="")
        self._selection = no_client if self.is_custom else select_backend(lm, request=request)
        self.is_native: bool = self._selection.native
        self.api: str = self._selection.model_type
        """"chat" or "responses"."""
        self.clients: dict[str, Any] = dict(self._selection.clients)
        known, (prefix, _, name) = self._selection.resolution, lm.model.partition("/")
        self.provider: str = known.provider if known else prefix
        self.model: str = known.model if known else name
        self.key_variable: str = (known and known.env_key) or ""
        self.speaks_anthropic = self.is_native and known.adapter == "AnthropicLM"

    def litellm_engine(self, lm: Any) -> Any:
        name = compatibility_model(lm, self._selection)
        return AsyncLiteLLMEngine(model_type=self.api, wire_model=name, **self.clients)


def open_client(engine: Any, choice: ClientChoice) -> None:
    """Build a native engine's client, which checks its credentials, and have its errors keep the
    response's `body`. Gemini says only there how long to wait."""
    client = engine.router.lm(f"{choice.provider}:{choice.model}")._inner
    to_error = client._http_error

    def with_body(response: Any) -> Any:
        error = to_error(response)
        error.body = response.text()
        return error

    client._http_error = with_body


class Client:
    """A native engine's wording, parsing and signed HTTP calls, each on its own.

    DSPy's own batch calls would not do: they know neither Chat Completions nor a request's id.
    """

    def __init__(self, engine: Any, choice: ClientChoice) -> None:
        self._engine, self._model = engine, choice.model
        self._client = engine.router.lm(f"{choice.provider}:{choice.model}")
        self._dialect = self._client._inner

    def body_of(self, request: Any) -> dict[str, Any]:
        _, routed = self._engine._target(request)
        body: dict[str, Any] = json.loads(self._dialect._build(routed, stream=False)[0].body)
        return body

    def response_of(self, status: int, body: Any) -> Any:
        """Raises what a live call would."""
        answer = batch_entry_http(body, status)
        if status != 200:
            raise self._dialect._http_error(answer)
        return self._dialect.parse_response(batch_entry_request(self._model), answer)

    async def call(self, method: str, path: str, body: bytes | None, kind: str) -> bytes:
        """`path` follows the API's base address, and `kind` is the body's media type."""
        usual = self._dialect._headers() if hasattr(self._dialect, "_headers") else {}
        headers = {name: value for name, value in usual.items() if name.lower() != "content-type"}
        request = await self._client._build(
            self._dialect._emit,
            method=method,
            url=f"{self._dialect.base_url.rstrip('/')}/{path}",
            headers=headers | {"Content-Type": kind},
            body=body,
        )
        answer = await self._client._send(request)
        if answer.status >= 400:
            raise self._dialect._http_error(answer)
        return bytes(answer.body)
