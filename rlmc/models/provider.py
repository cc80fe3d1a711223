"""Any provider, through DSPy's engines. They sit below DSPy's cache, retries and history."""

import asyncio
import os
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import dspy
from dspy import lm15

from rlmc.errors import Refused
from rlmc.ir.values import encode
from rlmc.models import dspy_internals as internals
from rlmc.models.credentials import public_address, scrub
from rlmc.models.exchange import Fault, Reply, Request, Token
from rlmc.models.faults import classify, is_filtered_reply
from rlmc.models.model import Model, own_key
from rlmc.models.schemas import is_closed

_MOST_CONNECTIONS = 4096  # the gateway decides how many are used
_PATIENCE = 86_400.0  # and it keeps the time
_MOST_THINKING = 32_768  # the largest budget that DSPy derives from an effort
_RIVAL_TOKENS = 5  # some servers allow no more
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "n")
_NEVER_SENT = (*_OUTPUT_LIMITS, "rollout_id")


class Provider:
    def __init__(self, model: Model) -> None:
        try:
            self._lm = lm = language_model(model)
            self.settings: dict[str, Any] = internals.generation_options(lm)
            self._probe = internals.build_request(lm, ".")
            custom = not isinstance(lm.engine, str)
            self._route = None if custom else internals.select_backend(lm, request=self._probe)
        except (ValueError, TypeError, dspy.DSPyError, lm15.LM15Error) as error:
            raise Refused(f"The model cannot be used: {scrub(str(error))}") from None
        self.name: str = lm.model
        for name in set(lm.kwargs.get("extra_body") or ()) & set(_OUTPUT_LIMITS):
            raise Refused(
                f"Take {name} out of extra_body. It would override the output limit by which "
                "rlmc keeps to a budget."
            )
        self._clients = dict(self._route.clients) if self._route else {}
        self._address = self._clients.get("api_base") or self._clients.get("base_url")

    @property
    def identity(self) -> Any:
        sampling = {k: v for k, v in self.settings.items() if k not in _NEVER_SENT}
        engine = None if self._route else type(self._lm.engine or self._lm.async_engine).__name__
        address = public_address(self._address) if self._address else None
        return [self.name, address, engine, sampling, self._lm.kwargs.get("rollout_id")]

    @property
    def reasons(self) -> bool:
        reasoning = self._probe.config.reasoning
        return "thinking" in self.settings or bool(reasoning and not reasoning.is_off)

    @property
    def surplus(self) -> int:
        """DSPy turns an effort into a thinking budget, which it adds to Claude's output limit."""
        by_effort = self.reasons and not self.thinking_budget
        return _MOST_THINKING if by_effort and "claude" in self.name.lower() else 0

    @property
    def thinking_budget(self) -> int:
        """One that the user stated. The output limit has to be larger."""
        return int((self.settings.get("thinking") or {}).get("budget_tokens") or 0)

    @property
    def may_give_logprobs(self) -> bool:
        """For any engine but DSPy's native one, only a request can tell."""
        return not (self._route and self._route.native) or "logprobs" in self._lm.supported_params

    def facts(self) -> dict[str, Any]:
        """The model's entry in the price table, or nothing."""
        if self._route and (resolved := self._route.resolution):
            return dict(internals.model_info(resolved.provider, resolved.model))
        provider, _, name = self.name.partition("/")
        return dict(internals.model_info(provider, name)) if self._route else {}

    async def prepare(self) -> None:
        if self._route and not self._route.native:
            await asyncio.to_thread(self._check_with_litellm)
        elif self._route:
            try:
                internals.open_client(self._engine, self._route.resolution)
            except lm15.NotConfiguredError as error:
                names = " or ".join(error.env_keys) or "its credentials"
                raise Refused(f"There is no API key for {self.name}. Set {names}.") from None
            except (lm15.LM15Error, ValueError) as error:
                raise Refused(f"{self.name} cannot be used: {self._scrub(error)}") from None

    async def send(self, request: Request) -> Reply:
        native = self._translate(request)
        try:
            if self._engine:
                response = await self._engine.complete(native)
            else:
                response = await asyncio.to_thread(self._lm.engine.complete, native)
        except Exception as error:  # noqa: BLE001 (engines also raise what SDKs and users do)
            if is_filtered_reply(error):
                return Reply(filtered=True)
            raise self._fault(error) from None
        return reply_of(response)

    async def close(self) -> None:
        if self._route and "_engine" in vars(self):
            await self._engine.aclose()

    @cached_property
    def _engine(self) -> Any:
        """None for a custom engine that has no asynchronous half."""
        lm, route = self._lm, self._route
        if route is None:
            return lm.async_engine
        clients, variable = self._clients, route.resolution and route.resolution.env_key
        if self._address and variable and not (clients.get("api_key") or os.environ.get(variable)):
            clients = {
                **clients,
                "api_key": "none",
            }  # a local server needs none, but engines insist
        if not route.native:
            wire_model = internals.compatibility_model(lm, route)
            return internals.AsyncLiteLLMEngine(
                model_type=route.model_type, wire_model=wire_model, **clients
            )
        provider, key = route.resolution.provider, clients.get("api_key")
        config = lm15.RouterConfig(
            api_keys={provider: key} if key else None,
            base_urls={provider: self._address} if self._address else None,
            timeouts=lm15.Timeouts(read=_PATIENCE, write=_PATIENCE, pool=_PATIENCE),
            max_connections=_MOST_CONNECTIONS,
            providers=tuple(binding.definition for binding in lm15.registered_providers()),
        )
        return internals.AsyncLM15Engine(config, model_type=lm.model_type)

    def _translate(self, request: Request) -> Any:
        system = "\n\n".join(text for role, text in request.messages if role == "system")
        turns = [
            getattr(lm15.Message, role)(text or " ")
            for role, text in request.messages
            if role != "system"
        ]
        options = {**request.sampling, "max_tokens": request.limit}
        if request.cold:
            options["temperature"] = 0
        if request.logprobs:
            options |= {"logprobs": True, "top_logprobs": _RIVAL_TOKENS}
        prompt = SimpleNamespace(system=system or None, messages=turns)
        native = internals.build_request(self._lm, prompt, options)
        if not request.schema:
            return native
        form = {"type": "json_schema", "name": "reply", "schema": request.schema}
        form["strict"] = is_closed(request.schema)  # type: ignore[assignment]
        return replace(native, config=replace(native.config, response_format=form))

    def _fault(self, error: Exception) -> Fault:
        kind, advice = classify(error)
        where = f"{self.name} at {public_address(self._address)}" if self._address else self.name
        message = f"{where}: {self._scrub(error).rstrip('.')}. {advice}".strip()
        return Fault(kind, message, getattr(error, "retry_after", None))

    def _scrub(self, error: Exception) -> str:
        said = str(getattr(error, "message", None) or error) or type(error).__name__
        headers = {**self._clients.get("headers", {}), **self._clients.get("extra_headers", {})}
        secrets = [self._clients.get("api_key"), *headers.values()]
        return " ".join(scrub(said, secrets).split("\n\n")[0].split())[:400]

    def _check_with_litellm(self) -> None:
        import litellm

        litellm.suppress_debug_info = True
        try:
            litellm.get_llm_provider(self.name, self._clients.get("custom_llm_provider"))
        except litellm.exceptions.BadRequestError:
            raise Refused(
                f"{self.name!r} is not a model that rlmc knows. Write PROVIDER/MODEL, as in "
                "openai/MODEL or anthropic/MODEL, or give the address of its server (--api-base)."
            ) from None
        if not (self._address or self._clients.get("api_key")):
            missing = litellm.validate_environment(self.name)["missing_keys"]
            if keys := [name for name in missing if name.endswith("_API_KEY")]:
                raise Refused(f"There is no API key for {self.name}. Set {' or '.join(keys)}.")


def reply_of(response: Any) -> Reply:
    usage, parts = response.usage, response.message.parts
    return Reply(
        "".join(map(_text, parts)),
        cut_off=response.finish_reason in ("length", "error"),
        filtered=response.finish_reason == "content_filter"
        or any(part.type == "refusal" for part in parts),
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens or 0,
        cache_write_tokens=usage.cache_write_tokens or 0,
        tokens=tuple(
            Token(each.token, each.logprob, tuple((top.token, top.logprob) for top in each.top))
            for each in response.logprobs or ()
        ),
    )


def language_model(model: Model) -> Any:
    given = {
        "api_base": model.api_base,
        "api_key": own_key(model),
        "reasoning_effort": model.effort,
    }
    given = {name: value for name, value in given.items() if value}
    if not isinstance(model.name, str):
        return model.name.copy(**given) if given else model.name
    if not model.api_base:
        return dspy.LM(model.name, **given)
    given["api_base"] = model.api_base.rstrip("/").removesuffix("/chat/completions")
    return dspy.LM(f"openai/{model.name.removeprefix('openai/')}", model_type="chat", **given)


def _text(part: Any) -> str:
    """DSPy hands some replies that follow a schema over as data."""
    if part.type == "data":
        return encode(part.value)
    return part.text if part.type == "text" else ""
