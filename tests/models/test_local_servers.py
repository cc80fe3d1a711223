"""Servers on one's own machine: Ollama's small context, and one request at a time."""

import json
import threading
import time

import dspy
import pytest

import rlmc
from rlmc.tokens import count_tokens
from tests import provider
from tests.models.test_providers import RULES, TEXTS, assert_exact, parity, run
from tests.provider import Provider, text_of


class Ollama(Provider):
    """It drops early messages, then halves the prompt, and answers wrongly if it did either."""

    def __init__(self, density=1.0, is_marked=True, size=4096):
        super().__init__(RULES)
        self.density, self.is_marked, self.size, self.cut = density, is_marked, size, 0

    def __enter__(self):
        super().__enter__()
        self._server.RequestHandlerClass = _Handler
        return self

    def complete(self, path, headers, body):
        reply = super().complete(path, headers, body)
        sizes = [int(self.density * count_tokens(text_of(m))) + 4 for m in body["messages"]]
        if sum(sizes) > self.size:
            self.cut += 1
            message = reply["choices"][0]["message"]
            message["content"] = message["content"].replace("odd", "even")
        while sum(sizes) > self.size and len(sizes) > 2:
            del sizes[1]
        read = sum(sizes) if sum(sizes) <= self.size else self.size // 2 + 2
        reply["usage"]["prompt_tokens"] = read
        return reply | ({"system_fingerprint": "fp_ollama"} if self.is_marked else {})


class _Handler(provider._Handler):
    def do_GET(self):
        loaded = {"name": "sim:latest", "context_length": self.server.provider.size}
        payload = json.dumps({"models": [loaded]}).encode()
        self.send_response(200 if self.path == "/api/ps" else 404)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)


def with_examples(P):
    examples = [{"text": f"row {n}" + " example" * 150, "it": "even"} for n in range(0, 10, 2)]
    return parity(P).using(examples=examples)


@pytest.mark.parametrize("program", [parity, with_examples])
@pytest.mark.parametrize("server", [{}, {"density": 1.7}, {"is_marked": False}, {"size": 3000}])
def test_no_answer_to_a_cut_prompt_is_accepted(program, server):
    texts = [text + " word" * 70 for text in TEXTS]
    result = run(server := Ollama(**server), program, texts, concurrency=1)
    assert [row["it"] for row in result.value] == [RULES["Parity?"](text) for text in texts]
    assert server.cut <= 2 and bool(server.cut) == ("cuts prompts" in str(result.notes))


def test_a_row_that_cannot_fit_fails_and_says_how_to_raise_the_context():
    result = run(Ollama(density=2), texts=[*TEXTS, "row 1" + " long" * 2200])
    assert len(result.partial) == len(TEXTS) and "too long" in result.failures[0].error
    assert "4,096 tokens" in str(result.notes) and "OLLAMA_CONTEXT_LENGTH" in str(result.notes)


def test_ollama_by_name_is_measured_before_a_wave_is_sent():
    with Ollama() as server:
        texts = [text + " word" * 200 for text in TEXTS]
        result = rlmc.run(parity, texts, model=dspy.LM("ollama_chat/sim", api_base=server.url))
    assert result.complete and server.cut == 1


def test_a_server_with_one_slot_gets_fewer_requests_at_a_time():
    slot = threading.Lock()

    def before(call):
        with slot:
            time.sleep(0.05 if time.monotonic() - call.arrived < 0.6 else 0)  # or it has gone

    assert_exact(
        result := run(server := Provider(RULES, before), settings={"timeout": 0.6}, pack=3)
    )
    assert len(server.calls) < 80 and "--concurrency" in result.notes[0]
