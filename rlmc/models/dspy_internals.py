"""All that rlmc takes from DSPy beyond its public API. A new DSPy can break only this module.

tests/models/test_dspy_internals.py names whatever has moved.
"""

from collections.abc import Callable
from typing import Any

from dspy._vendor.lm15.providers.anthropic import anthropic_adaptive_class
from dspy._vendor.lm15.providers.openai import openai_model_has_cache_options
from dspy._vendor.lm15.result import response_to_events
from dspy._vendor.lm15.serde import request_to_dict
from dspy._vendor.lm15.types import EFFORT_THINKING_BUDGETS
from dspy.clients import execution
from dspy.clients.backend_selection import compatibility_model, select_backend
from dspy.clients.engines import AsyncLiteLLMEngine, AsyncLM15Engine
from dspy.clients.model_metadata import model_info
from dspy.clients.requests import build_request, generation_options
from dspy.utils.callback import _get_active_callbacks as active_callbacks
from dspy.utils.callback import with_callbacks

__all__ = [
    "EFFORT_THINKING_BUDGETS",
    "AsyncLM15Engine",
    "AsyncLiteLLMEngine",
    "active_callbacks",
    "anthropic_adaptive_class",
    "build_request",
    "compatibility_model",
    "generation_options",
    "model_info",
    "openai_model_has_cache_options",
    "request_to_dict",
    "response_to_events",
    "select_backend",
    "with_callbacks",
]

pick_engine = execution._engine
"""DSPy's own choice for a call: `(lm, call, asynchronous)` gives an engine and its provider."""


def replace_pick_engine(picker: Callable[[Any, Any, bool], tuple[Any, Any]]) -> None:
    execution._engine = picker


def open_client(engine: Any, resolution: Any) -> None:
    """Build a native engine's client, which checks its credentials, and have its errors keep the
    response's `body`. Gemini says only there how long to wait."""
    client = engine.router.lm(f"{resolution.provider}:{resolution.model}")._inner
    to_error = client._http_error

    def with_body(response: Any) -> Any:
        error = to_error(response)
        error.body = response.text()
        return error

    client._http_error = with_body
