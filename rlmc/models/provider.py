"""Any provider, through DSPy's engines. They sit below DSPy's cache, retries and history."""

import asyncio
import base64
import re
from dataclasses import replace
from functools import cached_property
from typing import Any

import dspy
from dspy import lm15

from rlmc.errors import Refused
from rlmc.models import dspy_internals as internals
from rlmc.models import ollama
from rlmc.models.credentials import public_address, scrub, secrets_of
from rlmc.models.exchange import Fault, Reply, Request
from rlmc.models.faults import CHECK_KEY, CHECK_NAME, classify, is_filtered_reply, wait_asked
from rlmc.models.identity import identity_of
from rlmc.models.message_parts import in_parts
from rlmc.models.model import Model, own_key
from rlmc.models.responses import reply_of
from rlmc.models.routing import NO_KEY, Route, language_model
from rlmc.models.schemas import is_closed

_MOST_CONNECTIONS = 4096  # the gateway decides how many are used
_NO_TIMEOUT = 86_400.0  # the gateway applies its own
_TOP_LOGPROBS = 5  # some servers allow no more
_OUTPUT_LIMITS = {"max_tokens", "max_completion_tokens", "n"}
# What rlmc adds to a request on its own account, and the words in which a server rejects it.
_EXTRAS = {
    "max_tokens": r"^(?=.*\bmax_tokens\b).*(support|both|same time|unknown|unrecognized|permitted)",
    "store": r"\bstore\b",
    "cache mark": r"cache[_ ]?(control|point)|prompt[_ ]cach",
}


def _part(content: str | bytes) -> Any:
    if isinstance(content, str):
        return lm15.TextPart(text=content or " ")
    return lm15.ImagePart(media_type="image/jpeg", data=base64.b64encode(content).decode())


class Provider:
    def __init__(self, model: Model) -> None:
        try:
            self._lm = lm = language_model(model)
            self.settings: dict[str, Any] = internals.generation_options(lm)
            self._config = (probe := internals.build_request(lm, ".")).config
            self.route = route = Route(lm, probe)
        except (ValueError, TypeError, dspy.DSPyError, lm15.LM15Error) as error:
            raise Refused(f"The model cannot be used: {scrub(str(error))}") from None
        for name in _OUTPUT_LIMITS.intersection(lm.kwargs.get("extra_body") or ()):
            raise Refused(
                f"Take {name} out of extra_body. It would override the output limit by which "
                "rlmc keeps to a budget."
            )
        self.name: str = lm.model
        self.identity = identity_of(lm, route, self.settings)
        self.facts = route.facts()
        self.is_claude = "claude" in self.name.lower() and not route.is_custom
        self._model, self._is_open = model, False
        self._context: asyncio.Task[int | None] | None = None
        wanted = {
            # Ollama and others ignore max_completion_tokens, which is all that DSPy sends.
            "max_tokens": route.is_compatible and route.api == "chat",
            "store": self._config.store is None
            and (route.api == "responses" or (route.is_openai and not route.is_compatible)),
            "cache mark": self._config.cache is None and self._takes_cache_marks,
            # "openai/NAME" is sent as NAME, unless the server turns out to know only the whole.
            "short name": route.is_compatible and str(model.name).startswith("openai/"),
        }
        self.extras = self._first_extras = frozenset(name for name in wanted if wanted[name])
        """What rlmc adds to a request, less what the server has objected to so far."""

    @property
    def effort(self) -> str | None:
        """As the user set it, in DSPy's words: "off", "minimal" and so on."""
        if thinking := self.settings.get("thinking"):
            return "off" if thinking.get("type") == "disabled" else "medium"
        return getattr(self._config.reasoning, "effort", None)

    @property
    def added_thinking(self) -> int:
        """For older Claudes, DSPy turns an effort into a budget and adds it to the output limit."""
        return self._budget_for_effort if self.is_claude and self.route.speaks_anthropic else 0

    @property
    def thinking_budget(self) -> int:
        """One that the output limit has to exceed: the user's, or litellm's for an effort."""
        stated = (self.settings.get("thinking") or {}).get("budget_tokens")
        by_litellm = self.is_claude and not self.route.is_native
        return int(stated or (self._budget_for_effort if by_litellm else 0))

    @property
    def marks_prefix(self) -> bool:
        return "cache mark" in self.extras

    @property
    def may_give_logprobs(self) -> bool:
        """For any engine but DSPy's native one, only a request can tell."""
        return not self.route.is_native or "logprobs" in self._lm.supported_params

    async def prepare(self) -> None:
        if (variable := self._model.api_key_env) is not None and not own_key(self._model):
            shown = variable if re.fullmatch("[A-Z_][A-Z0-9_]*", variable) else "that variable"
            raise Refused(f"api_key_env names a variable that holds a key, but {shown} is not set.")
        if self.route.is_native and not self._is_open:
            try:
                internals.open_client(self._engine, self.route)
            except lm15.NotConfiguredError as error:
                names = " or ".join(error.env_keys) or "its credentials"
                raise Refused(f"There is no API key for {self.name}. Set {names}.") from None
            except (lm15.LM15Error, ValueError) as error:
                raise Refused(f"{self.name} cannot be used: {self._scrub(error)}") from None
            self._is_open = True
        elif not (self.route.is_native or self.route.is_custom):
            await asyncio.to_thread(self._check_with_litellm)

    async def send(self, request: Request) -> Reply:
        extras = self.extras
        native = self._translate(request, extras)
        try:
            if self._engine:
                response = await self._engine.complete(native)
            else:
                response = await asyncio.to_thread(self._lm.engine.complete, native)
        except Exception as error:  # noqa: BLE001 (engines also raise what SDKs and users do)
            if is_filtered_reply(error):
                return Reply(filtered=True)
            raise self.fault_of(error, extras) from None
        if not ollama.is_ollama(self.route, response):
            return reply_of(response)
        if not self._context:
            asking = asyncio.to_thread(ollama.loaded_context, self.route)
            self._context = asyncio.create_task(asking)
        return replace(reply_of(response), context=await asyncio.shield(self._context))

    @cached_property
    def client(self) -> internals.Client:
        """For the provider's other endpoints. Only a native route has one."""
        return internals.Client(self._engine, self.route)

    def body_of(self, request: Request) -> dict[str, Any]:
        """What `send` would post. Raises Fault."""
        try:
            return self.client.body_of(self._translate(request, self.extras))
        except lm15.LM15Error as error:
            raise self.fault_of(error, self.extras) from None

    def outcome_of(self, status: int, body: Any, extras: frozenset[str]) -> Reply | Fault:
        """What `send` would make of this answer to a request that had these extras."""
        try:
            return reply_of(self.client.response_of(status, body))
        except Exception as error:  # noqa: BLE001 (one garbled answer must not spoil the others)
            return (
                Reply(filtered=True) if is_filtered_reply(error) else self.fault_of(error, extras)
            )

    async def close(self) -> None:
        if not self.route.is_custom and "_engine" in vars(self):
            await self._engine.aclose()

    @property
    def _budget_for_effort(self) -> int:
        effort = getattr(self._config.reasoning, "effort", None)
        is_adaptive = internals.anthropic_adaptive_class(self.name)
        return 0 if is_adaptive else int(internals.EFFORT_THINKING_BUDGETS.get(effort, 0))

    @property
    def _takes_cache_marks(self) -> bool:
        """Claude caches only a marked prefix. Unless told, newer GPTs cache the rows too."""
        route = self.route
        if not route.is_native:
            return self.is_claude and bool(self.facts.get("supports_prompt_caching"))
        is_new_gpt = route.is_openai and internals.openai_model_has_cache_options(route.model)
        return is_new_gpt or route.provider.endswith("anthropic")

    @cached_property
    def _engine(self) -> Any:
        """None for a custom engine that has no asynchronous half."""
        lm, route = self._lm, self.route
        if route.is_custom:
            return lm.async_engine
        if not route.is_native:
            return route.litellm_engine(lm)
        key = route.clients.get("api_key")
        config = lm15.RouterConfig(
            api_keys={route.provider: key} if key else None,
            base_urls={route.provider: route.address} if route.address else None,
            timeouts=lm15.Timeouts(read=_NO_TIMEOUT, write=_NO_TIMEOUT, pool=_NO_TIMEOUT),
            max_connections=_MOST_CONNECTIONS,
            providers=tuple(binding.definition for binding in lm15.registered_providers()),
        )
        return internals.AsyncLM15Engine(config, model_type=lm.model_type)

    def _translate(self, request: Request, extras: frozenset[str]) -> Any:
        messages = in_parts(request)
        system = "\n\n".join(str(parts[0]) for role, parts in messages if role == "system")
        turns = [
            getattr(lm15.Message, role)(list(map(_part, parts)))
            for role, parts in messages
            if role != "system"
        ]
        options = {**request.sampling, "max_tokens": request.limit}
        if request.cold:
            options["temperature"] = 0
        if request.logprobs:
            options |= {"logprobs": True, "top_logprobs": _TOP_LOGPROBS}
        native = internals.request_for(self._lm, system, turns, options)
        changes: dict[str, Any] = {"store": False} if "store" in extras else {}
        fields = dict(native.config.extensions or {})
        if request.schema:
            form = {"type": "json_schema", "name": "reply", "schema": request.schema}
            changes["response_format"] = {**form, "strict": is_closed(request.schema)}
        if "max_tokens" in extras:
            fields["max_tokens"] = request.limit
        if "cache mark" in extras and (system or turns[1:]):  # all but the last message recurs
            if not self.route.is_native:
                fields["cache_control_injection_points"] = [{"location": "message", "index": -2}]
            elif turns[1:]:
                changes["cache"] = lm15.CacheConfig(prefix_until_index=len(turns) - 2)
            else:
                changes["cache"] = lm15.CacheConfig(prefix="stable")
        is_whole = "short name" in self._first_extras - extras
        config = replace(native.config, extensions=fields or None, **changes)
        return replace(
            native, model=f"openai/{self.name}" if is_whole else self.name, config=config
        )

    def fault_of(self, error: Exception, extras: frozenset[str] = frozenset()) -> Fault:
        (kind, advice), said, route = classify(error), self._scrub(error), self.route
        if advice == CHECK_NAME:
            blamed = {"short name"}
        else:
            named = (name for name, words in _EXTRAS.items() if re.search(words, said, re.I))
            blamed = set(named if kind == "rejected" else ())
        if blamed & extras:
            self.extras -= blamed
            kind = "amended"
        if advice == CHECK_KEY and route.withholds_key and route.clients["api_key"] == NO_KEY:
            advice = (
                "OPENAI_API_KEY is not sent to other servers. Name the variable that holds this "
                "one's key with --api-key-env VARIABLE, or rlmc.Model(..., api_key_env=...)."
            )
        where = f"{self.name} at {public_address(route.address)}" if route.address else self.name
        return Fault(kind, f"{where}: {said.rstrip('.')}. {advice}".strip(), wait_asked(error))

    def _scrub(self, error: Exception) -> str:
        said = str(getattr(error, "message", None) or error) or type(error).__name__
        return " ".join(scrub(said, secrets_of(self._model)).split("\n\n")[0].split())[:400]

    def _check_with_litellm(self) -> None:
        import litellm

        litellm.suppress_debug_info = True
        try:
            litellm.get_llm_provider(self.name, self.route.clients.get("custom_llm_provider"))
        except litellm.exceptions.BadRequestError:
            raise Refused(
                f"{self.name!r} is not a model that rlmc knows. Write PROVIDER/MODEL, as in "
                "openai/MODEL or anthropic/MODEL, or give the address of its server (--api-base)."
            ) from None
        if not (self.route.address or self.route.clients.get("api_key")):
            missing = litellm.validate_environment(self.name)["missing_keys"]
            if keys := [name for name in missing if name.endswith("_API_KEY")]:
                raise Refused(f"There is no API key for {self.name}. Set {' or '.join(keys)}.")
