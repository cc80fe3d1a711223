"""What rlmc sends fits the official SDKs' types, and the SDKs can read the stand-ins."""

from collections.abc import Iterator

import pytest
from pydantic import TypeAdapter, ValidationError

from tests.batch_provider import BatchProvider
from tests.runtime.batches.common import ROWS, RULES, evens, run


def labelled(P):
    mapped = P.documents().map_llm("Describe {text}", name=str, tags=list[str])
    return {"lines": evens(P), "json": mapped}


def job_of(provider):
    """One that holds a request with a schema and one without."""
    assert run(provider, labelled, ROWS[:3]).complete
    [job] = provider.jobs
    assert len(job.requests) == 2
    return job


def stand_in(dialect):
    return BatchProvider(RULES | {"Describe": {"name": "a", "tags": ["b"]}}, dialect)


def check(kind, value):
    """pydantic checks an `Iterable` only as it is read."""

    def read(part):
        if isinstance(part, dict | list | Iterator):
            list(map(read, part.values() if isinstance(part, dict) else part))

    adapter = TypeAdapter(kind)
    read(adapter.validate_python(value, extra="forbid"))


@pytest.mark.parametrize("dialect", ["compatible", "responses"])
def test_openai(dialect):
    from openai.types import Batch, BatchCreateParams
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

    is_chat = dialect == "compatible"
    kind = CompletionCreateParamsNonStreaming if is_chat else ResponseCreateParamsNonStreaming
    with stand_in(dialect) as provider:
        job = job_of(provider)
    check(BatchCreateParams, job.created)
    check(list[kind], list(job.requests.values()))
    assert Batch.model_validate(provider._shown(job)).request_counts.completed == 2
    with pytest.raises(ValidationError):
        check(BatchCreateParams, job.created | {"label": "not a field"})


def test_anthropic():
    import anthropic
    from anthropic.types.messages import BatchCreateParams, MessageBatch

    with stand_in("anthropic") as provider:
        provider.name = "claude-haiku-4-5"  # only older Claudes, or unknown ones, get a temperature
        job = job_of(provider)
        client = anthropic.Anthropic(
            api_key="a-test-key", base_url=provider.url.removesuffix("/v1")
        )
        results = {r.custom_id: r.result.type for r in client.messages.batches.results(job.id)}
    check(BatchCreateParams, job.created)
    assert results == dict.fromkeys(job.requests, "succeeded")
    assert MessageBatch.model_validate(provider._shown(job)).request_counts.succeeded == 2


def test_gemini():
    """The SDK has no type for the wire, so the job is compared with one that it makes."""
    from google import genai

    with stand_in("gemini") as provider:
        ours = job_of(provider)
        where = {"base_url": provider.url.removesuffix("/v1"), "api_version": "v1"}
        client = genai.Client(api_key="a-test-key", vertexai=False, http_options=where)
        requests = [
            {
                "contents": body["contents"],
                "config": body["generationConfig"]
                | {"systemInstruction": body["systemInstruction"]},
                "metadata": {"key": name},
            }
            for name, body in ours.requests.items()
        ]
        name = ours.created["batch"]["displayName"]
        client.batches.create(model="sim", src=requests, config={"display_name": name})
        results = client.batches.get(name=ours.id).dest.inlined_responses
    assert provider.jobs[1].created == ours.created
    assert {each.metadata["key"] for each in results if each.response.text} == set(ours.requests)
