"""A simulated OpenAI-compatible provider on loopback. It answers by rule, and keeps the bill."""

import json
import re
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import rlmc
from rlmc.tokens import count_tokens
from tests.wire import reply_by_rules

PRICE = (0.25, 2.0)


class Reject(Exception):
    """Raise this from `before` or `after` to answer with an HTTP error."""

    def __init__(self, status, code="error", message="Something went wrong.", headers=None):
        self.status, self.headers = status, headers or {}
        self.body = {"error": {"code": code, "type": code, "message": message}}


class Drop(Exception):
    """Raise this to close the connection with no reply."""


@dataclass
class Call:
    number: int
    body: dict
    headers: dict
    rows: list
    arrived: float = field(default_factory=time.monotonic)
    status: int = 0
    reply: str = ""
    finish: str = "stop"
    report_usage: bool = True
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def prompt(self):
        return "\n".join(map(text_of, self.body["messages"]))

    @property
    def limit(self):
        return self.body.get("max_completion_tokens") or self.body.get("max_tokens") or 10**9


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def slipped(reply, at, copies):
    """The reply with one answer skipped (0 copies) or repeated (2), and its ids given in order."""
    is_json = reply.startswith("{")
    answers = json.loads(reply)["rows"] if is_json else reply.split("\n")
    answers[at : at + 1] = answers[at : at + 1] * copies
    if is_json:
        return json.dumps({"rows": [row | {"id": n} for n, row in enumerate(answers, 1)]})
    return "\n".join(re.sub(r"\d+", str(n), line, count=1) for n, line in enumerate(answers, 1))


class Provider:
    """`rules` are those of `rlmc.testing.fake_model`.

    `before(call)` may sleep, or raise Reject or Drop, and nothing is billed. `after(call)` may
    change `call.reply`, `call.finish` and `call.report_usage`, or raise after the bill is made.
    """

    def __init__(self, rules, before=None, after=None, context=128_000):
        self.rules, self.before, self.after, self.context = rules, before, after, context
        self.calls, self._lock = [], threading.Lock()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def model(self, name="sim", **settings):
        return rlmc.Model(f"openai/{name}", **{"api_base": self.url, "price": PRICE, **settings})

    def flags(self, name="sim"):
        return ["--model", f"openai/{name}", "--api-base", self.url, "--price", "0.25,2"]

    @property
    def rows(self):
        return [row for call in self.calls for row in call.rows]

    @property
    def billed(self):
        sent = sum(call.input_tokens for call in self.calls)
        received = sum(call.output_tokens for call in self.calls)
        usd = (sent * PRICE[0] + received * PRICE[1]) / 1e6
        return rlmc.Usage(len(self.calls), sent, received, usd)

    def complete(self, path, headers, body):
        messages = body["messages"]
        last = text_of(messages[-1])
        rows = [json.loads(row) for row in re.findall(r'^[LR]?\d+ ([{"].*)$', last, re.MULTILINE)]
        with self._lock:
            self.calls.append(call := Call(len(self.calls), body, headers, rows))
        size = count_tokens(call.prompt) + 3 * len(messages)
        try:
            if self.before:
                self.before(call)
            if size + call.limit % 10**9 > self.context:
                raise Reject(400, "context_length_exceeded", "The maximum context length is less.")
            self._answer(call, messages, last, size)
        except Reject as rejection:
            call.status = rejection.status
            raise
        message = {"role": "assistant", "content": call.reply}
        choice = {"index": 0, "message": message, "finish_reason": call.finish}
        usage = {"prompt_tokens": size, "completion_tokens": call.output_tokens}
        reply = {"id": "sim", "object": "chat.completion", "model": "sim", "choices": [choice]}
        return reply | ({"usage": usage} if call.report_usage else {})

    def _answer(self, call, messages, last, size):
        system = text_of(messages[0]) if messages[0]["role"] != "user" else ""
        schema = call.body.get("response_format", {}).get("json_schema", {}).get("schema")
        call.reply = reply_by_rules(self.rules, system, last, schema)
        call.status, call.input_tokens = 200, size
        try:
            if self.after:
                self.after(call)
        finally:
            while (used := count_tokens(call.reply)) > call.limit:
                call.reply, call.finish = (
                    call.reply[: len(call.reply) * call.limit // used],
                    "length",
                )
            call.output_tokens = max(call.output_tokens, used)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, headers = 200, {}
        try:
            answer = self.server.provider.complete(self.path, dict(self.headers), body)
        except Reject as rejection:
            status, answer, headers = rejection.status, rejection.body, rejection.headers
        except Drop:
            self.close_connection = True
            return
        payload = json.dumps(answer).encode()
        self.send_response(status)
        headers = {"Content-Type": "application/json", "Content-Length": len(payload), **headers}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
