"""rlmc relies on parts of DSPy that are not public. These tests say when a new DSPy moves one."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import dspy
import pytest

import rlmc

PACKAGE = Path(rlmc.__file__).parent
INTERNALS = PACKAGE / "models" / "dspy_internals.py"
MOVED = f"DSPy {dspy.__version__} has moved or changed {{}}. Update rlmc/models/dspy_internals.py."

IMPORTED = [
    f"{node.module}:{alias.name}"
    for node in ast.walk(ast.parse(INTERNALS.read_text(encoding="utf-8")))
    if isinstance(node, ast.ImportFrom) and node.module.startswith("dspy")
    for alias in node.names
]
PARAMETERS = {
    "dspy.clients.execution:_engine": ["lm", "call", "asynchronous"],
    "dspy.clients.requests:build_request": ["lm", "prompt", "options"],
    "dspy.clients.backend_selection:select_backend": ["lm", "options", "request"],
    "dspy.clients.model_metadata:model_info": ["provider", "model", "namespaces"],
    "dspy._vendor.lm15.providers.base:BaseProviderLM._http_error": ["self", "response"],
    "dspy._vendor.lm15.providers.async_base:AsyncBaseProviderLM._send": ["self", "request"],
    "dspy.clients.engines:AsyncLM15Engine._target": ["self", "request", "streaming"],
}
FIELDS = {
    "dspy.clients.backend_selection:BackendSelection": "native resolution clients model_type",
    "dspy._vendor.lm15.router:Resolution": "provider model adapter env_key",
    "dspy.clients.execution:PreparedCall": "options",
}
SETTINGS = ["trace", "max_trace_size", "caller_modules"]


@pytest.mark.parametrize("path", sorted({*FIELDS, *IMPORTED, *PARAMETERS}))
def test_each_internal_is_where_it_was(path):
    module, name = path.split(":")
    try:
        found = importlib.import_module(module)
        for attribute in name.split("."):
            found = getattr(found, attribute)
    except (ImportError, AttributeError):
        pytest.fail(MOVED.format(path), pytrace=False)
    if path in PARAMETERS:
        assert list(inspect.signature(found).parameters) == PARAMETERS[path], MOVED.format(path)
    for field in FIELDS.get(path, "").split():
        assert field in found.__dataclass_fields__, MOVED.format(f"{path}.{field}")


@pytest.mark.parametrize("name", SETTINGS)
def test_each_setting_is_still_there(name):
    assert name in dspy.settings.config, MOVED.format(f"settings.{name}")


def test_no_other_module_uses_one():
    private = re.compile(
        r"\bdspy\.(_[a-z]|clients\b|dsp\b)|from dspy\.(?!lm15\b|utils\.callback\b)"
    )
    users = [f for f in PACKAGE.rglob("*.py") if private.search(f.read_text(encoding="utf-8"))]
    assert users == [INTERNALS]
