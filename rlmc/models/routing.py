"""Where a model's requests go, with which key, and what the price table says about it."""

import ipaddress
import os
from typing import Any
from urllib.parse import urlsplit

import dspy

from rlmc.models import dspy_internals as internals
from rlmc.models.model import Model, own_key

NO_KEY = "none"  # a local server needs none, but DSPy's engines insist on one
_OTHER_VARIABLES = {"AZURE_OPENAI_API_KEY": "AZURE_API_KEY", "GEMINI_API_KEY": "GOOGLE_API_KEY"}
_MAKERS = {"google": "gemini", "x-ai": "xai"}  # OpenRouter's names, and the price table's
_TABLE_SECTIONS = {
    "bedrock": ("bedrock", "bedrock_converse"),
    "vertex_ai": ("vertex_ai", "vertex_ai-language-models"),
}


class Route(internals.ClientChoice):
    def __init__(self, lm: Any, request: Any = None) -> None:
        super().__init__(lm, request)
        self.address: str | None = self.clients.get("api_base") or self.clients.get("base_url")
        self.host = urlsplit(self.address or "").hostname or ""
        self.is_openai = self.provider in ("openai", "openai-chat") and not self.is_custom
        self.is_compatible = self.is_openai and bool(self.host) and not _is_openai(self.host)
        """It speaks OpenAI's protocol, but belongs to someone else."""

    @property
    def withholds_key(self) -> bool:
        """OPENAI_API_KEY goes to OpenAI, this machine, or the address that is set beside it."""
        paired = [os.environ.get(f"OPENAI_{name}", "") for name in ("BASE_URL", "API_BASE")]
        is_paired = self.host in [urlsplit(address).hostname for address in paired]
        return self.is_compatible and not (is_paired or _is_loopback(self.host))

    def missing_key(self) -> str | None:
        """The key to give DSPy, where the one that it would find by itself is not right."""
        variable = self.key_variable
        if self.clients.get("api_key") or not (variable or self.is_openai):
            return None
        if self.withholds_key:
            return NO_KEY
        if os.environ.get(variable or "OPENAI_API_KEY"):
            return None
        other = os.environ.get(_OTHER_VARIABLES.get(variable, ""))
        return other or (NO_KEY if self.address and "azure" not in self.provider else None)

    def facts(self) -> dict[str, Any]:
        """The model's entry in the price table, or nothing."""
        if self.is_custom:
            return {}
        name = self.model.removeprefix("converse/").removeprefix("invoke/")
        sections = _TABLE_SECTIONS.get(self.provider.partition("-")[0])
        facts = dict(internals.model_info(self.provider, name, namespaces=sections))
        if self.provider == "openrouter" and "input_cost_per_token" not in facts:
            maker, _, name = name.partition("/")  # it passes the maker's price on
            facts |= internals.model_info(_MAKERS.get(maker, maker), name)
        return facts


def language_model(model: Model) -> Any:
    """The `dspy.LM` that a Model describes."""
    given = {
        "api_base": model.api_base,
        "api_key": own_key(model),
        "reasoning_effort": model.effort,
    }
    given = {name: value for name, value in given.items() if value}
    if not isinstance(model.name, str):
        lm = model.name.copy(**given) if given else model.name
    elif model.api_base:
        given["api_base"] = model.api_base.rstrip("/").removesuffix("/chat/completions")
        lm = dspy.LM(f"openai/{model.name.removeprefix('openai/')}", model_type="chat", **given)
    else:
        lm = dspy.LM(model.name, **given)
    return lm.copy(api_key=key) if (key := Route(lm).missing_key()) else lm


def _is_openai(host: str) -> bool:
    return host.endswith(".openai.com")


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
