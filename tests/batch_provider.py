"""The simulated provider behind OpenAI's, Anthropic's or Gemini's batch API, with their bad days.

Results come in reverse order, and lists in pages of two.
"""

import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email import message_from_bytes
from urllib.parse import parse_qsl, urlsplit

import dspy

import rlmc
from tests.provider import PRICE, Drop, Provider, Reject, _Handler, text_of

DIALECTS = ("compatible", "responses", "anthropic", "gemini")
_PAGE = 2
_ANTHROPIC_ERRORS = {400: "invalid_request_error", 429: "rate_limit_error", 500: "api_error"}
_GRPC_CODES = {400: 3, 429: 8, 500: 13}


@dataclass
class Job:
    id: str
    requests: dict
    created: dict
    """The body that created it."""
    at: float = field(default_factory=time.time)
    state: str = "waiting"
    results: dict = field(default_factory=dict)
    error: dict | None = None


class BatchProvider(Provider):
    """A job ends when it is polled, unless `held`. `fate(job)` may end it otherwise, with `end`.

    `before_call(method, path)` and `after_call` may raise Reject or Drop for any call to the API.
    """

    def __init__(self, rules, dialect="compatible", **hooks):
        super().__init__(rules, **hooks)
        self.dialect, self.name, self.held = dialect, "sim", False
        self.jobs, self.files, self.lost = [], {}, set()
        self.fate = self.before_call = self.after_call = lambda *_: None

    def __enter__(self):
        super().__enter__()
        self._server.RequestHandlerClass = _BatchHandler
        return self

    def model(self, **settings):
        if self.dialect == "compatible":
            return super().model(**settings)
        name, options = f"{self.dialect}/{self.name}", {}
        if self.dialect == "responses":
            name, options = "openai/sim", {"model_type": "responses"}
        lm = dspy.LM(name, api_base=self.url, api_key="a-test-key-123", **options)
        return rlmc.Model(lm, **{"price": PRICE, **settings})

    @property
    def sizes(self):
        return [len(job.requests) for job in self.jobs]

    def end(self, job, state="completed", run=None, error=None):
        """End it after running its first `run` requests, or all."""
        for name, body in list(job.requests.items())[:run]:
            try:
                job.results[name] = 200, self._reply(body)
            except Reject as rejection:
                job.results[name] = rejection.status, rejection.body
        job.state, job.error = state, error

    def add(self, requests, created=None):
        prefix = "batches/" if self.dialect == "gemini" else "batch_"
        self.jobs.append(job := Job(f"{prefix}{len(self.jobs)}", requests, created or {}))
        return job

    def call(self, method, path, query, headers, body):
        if self.dialect == "anthropic" and not headers["anthropic-version"]:
            raise Reject(400, "invalid_request_error", "anthropic-version: header is required")
        if not any(map(headers.get, ("authorization", "x-api-key", "x-goog-api-key"))):
            raise Reject(401)
        if (method, path) == ("POST", "files"):
            return self._upload(headers, body)
        if found := re.fullmatch(r"files/(.+)/content", path):
            return self.files[found[1]]
        if re.fullmatch(r"(messages/)?batches|models/sim:batchGenerateContent", path):
            return self._list(query) if method == "GET" else self._shown(self._create(body))
        found = re.fullmatch(r"(?:messages/)?batches/(\w+)[/:]?(\w*)", path)
        jobs = [job for job in self.jobs if found and job.id.endswith(found[1])]
        if not jobs or jobs[0].id in self.lost:
            raise Reject(404, "not_found_error", "No such batch.")
        job = jobs[0]
        if found[2] == "results":
            return _lines(self._anthropic_result(job, name) for name in reversed(job.requests))
        if found[2] == "cancel":
            self.end(job, "cancelled", run=1)
        elif job.state == "waiting" and not self.held:
            self.fate(job)
            if job.state == "waiting":
                self.end(job)
        return self._shown(job)

    def _upload(self, headers, body):
        form = message_from_bytes(
            f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + body
        )
        parts = {p.get_param("name", header="content-disposition"): p for p in form.get_payload()}
        if parts["purpose"].get_payload() != "batch":
            raise Reject(400)
        self.files[name := f"file-{len(self.files)}"] = parts["file"].get_payload(decode=True)
        return {"id": name, "object": "file"}

    def _create(self, body):
        job = json.loads(body)
        if self.dialect == "anthropic":
            pairs = [(each["custom_id"], each["params"]) for each in job["requests"]]
        elif self.dialect == "gemini":
            requests = job["batch"]["inputConfig"]["requests"]["requests"]
            pairs = [(each["metadata"]["key"], each["request"]) for each in requests]
        else:
            lines = list(map(json.loads, self.files[job["input_file_id"]].splitlines()))
            if any((line["method"], line["url"]) != ("POST", job["endpoint"]) for line in lines):
                raise Reject(400, "mismatched_url", "A line's URL is not the batch's endpoint.")
            pairs = [(line["custom_id"], line["body"]) for line in lines]
        if len({name for name, _ in pairs if re.fullmatch(r"[\w-]{1,64}", name)}) < len(pairs):
            raise Reject(400, "invalid_request_error", "Each custom_id must be valid and unique.")
        return self.add(dict(pairs), job)

    def _list(self, query):
        jobs = self.jobs[::-1]
        after = query.get("after") or query.get("after_id") or query.get("pageToken")
        jobs = jobs[[job.id for job in jobs].index(after) + 1 :] if after else jobs
        page = list(map(self._shown, jobs[:_PAGE]))
        if self.dialect != "gemini":
            return {"object": "list", "data": page, "has_more": len(jobs) > _PAGE}
        more = {"nextPageToken": page[-1]["name"]} if len(jobs) > _PAGE else {}
        return {"operations": page, **more} if page else {}

    def _reply(self, body):
        messages, limit, schema = self._asked(body)
        chat = {"messages": messages, "max_tokens": limit}
        if schema:
            chat["response_format"] = {"json_schema": {"schema": schema}}
        reply = self.complete("", {}, body if self.dialect == "compatible" else chat)
        [choice], (sent, received) = reply["choices"], reply["usage"].values()
        text, is_whole = choice["message"]["content"], choice["finish_reason"] == "stop"
        usage = {"input_tokens": sent, "output_tokens": received}
        if self.dialect == "anthropic":
            usage |= {"cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
            ending = {"stop_reason": "end_turn" if is_whole else "max_tokens", "usage": usage}
            content = [{"type": "text", "text": text}]
            message = {"id": "m", "type": "message", "role": "assistant", "model": "sim"}
            return {**message, "content": content, **ending}
        if self.dialect == "gemini":
            ending = {"finishReason": "STOP" if is_whole else "OTHER"}
            return {
                "candidates": [{"content": {"parts": [{"text": text}]}, **ending}],
                "usageMetadata": {"promptTokenCount": sent, "candidatesTokenCount": received},
            }
        if self.dialect == "responses":
            output = [{"type": "message", "content": [{"type": "output_text", "text": text}]}]
            status = "completed" if is_whole else "incomplete"
            return {"status": status, "output": output, "usage": usage, "service_tier": "default"}
        return reply

    def _asked(self, body):
        """A request's messages as Chat Completions has them, its output limit and its schema."""
        if self.dialect == "compatible":
            return None, None, None
        if self.dialect == "gemini":
            config, system = body["generationConfig"], body["systemInstruction"]["parts"]
            turns = [{"role": turn["role"], "content": turn["parts"]} for turn in body["contents"]]
            limit = config["maxOutputTokens"]
            schema = config.get("responseJsonSchema") or config.get("responseSchema")
        elif self.dialect == "anthropic":
            system, turns, limit = body["system"], body["messages"], body["max_tokens"]
            schema = body.get("output_config", {}).get("format", {}).get("schema")
        else:
            system, turns, limit = body["instructions"], body["input"], body["max_output_tokens"]
            schema = body.get("text", {}).get("format", {}).get("schema")
        return [{"role": "system", "content": text_of({"content": system})}, *turns], limit, schema

    def _shown(self, job):
        shown = {"anthropic": self._anthropic, "gemini": self._gemini}
        return shown.get(self.dialect, self._openai)(job)

    def _openai(self, job):
        shown = {"id": job.id, "object": "batch", "created_at": int(job.at), **job.created}
        shown["status"] = "in_progress" if job.state == "waiting" else job.state
        shown["errors"] = job.error and {"data": [job.error]}
        good, bad = [], []
        for name in reversed(job.requests) if job.state not in ("waiting", "failed") else ():
            status, body = job.results.get(name, (None, None))
            error = None if status else {"code": f"batch_{job.state}", "message": "Not run."}
            response = status and {"status_code": status, "body": body}
            record = {"custom_id": name, "response": response, "error": error}
            (good if status == 200 else bad).append(record)
        for kind, records in ("output", good), ("error", bad):
            self.files[f"{kind}-{job.id}"] = _lines(records)
            shown[f"{kind}_file_id"] = f"{kind}-{job.id}" if records else None
        counts = {"total": len(job.requests), "completed": len(good), "failed": len(bad)}
        return shown | {"request_counts": counts}

    def _anthropic(self, job):
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        for name in job.requests:
            result = self._anthropic_result(job, name)["result"]
            counts["processing" if job.state == "waiting" else result["type"]] += 1
        return {
            "id": job.id,
            "type": "message_batch",
            "processing_status": "in_progress" if job.state == "waiting" else "ended",
            "request_counts": counts,
            "created_at": _moment(job.at),
            "expires_at": _moment(job.at + 86_400),
            "results_url": f"{self.url}/messages/batches/{job.id}/results",
        }

    def _anthropic_result(self, job, name):
        status, body = job.results.get(name, (None, None))
        result = {"type": "canceled" if job.state == "cancelled" else "expired"}
        if status == 200:
            result = {"type": "succeeded", "message": body}
        elif status:
            error = {"type": _ANTHROPIC_ERRORS[status], "message": body["error"]["message"]}
            result = {"type": "errored", "error": {"type": "error", "error": error}}
        return {"custom_id": name, "result": result}

    def _gemini(self, job):
        state = {"waiting": "running", "completed": "succeeded"}.get(job.state, job.state)
        about = {
            "displayName": job.created.get("batch", {}).get("displayName"),
            "state": f"BATCH_STATE_{state.upper()}",
            "createTime": _moment(job.at),
            "batchStats": {"successfulRequestCount": str(len(job.results))},
        }
        shown = {"name": job.id, "metadata": about}
        if job.state != "completed":  # only a job that succeeds has results
            return shown | ({"error": job.error} if job.error else {})
        records = [
            {"metadata": {"key": name}, "response": body}
            if status == 200
            else {"metadata": {"key": name}, "error": body["error"] | {"code": _GRPC_CODES[status]}}
            for name, (status, body) in reversed(job.results.items())
        ]
        about["output"] = output = {"inlinedResponses": {"inlinedResponses": records}}
        return shown | {"done": True, "response": output}


def _lines(records):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records).encode()


def _moment(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class _BatchHandler(_Handler):
    def do_POST(self):
        provider, address = self.server.provider, urlsplit(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        path, query, status = address.path.removeprefix("/v1/"), parse_qsl(address.query), 200
        try:
            provider.before_call(self.command, path)
            answer = provider.call(self.command, path, dict(query), self.headers, body)
            provider.after_call(self.command, path)
        except Reject as rejection:
            status, answer = rejection.status, rejection.body
        except Drop:
            self.close_connection = True
            return
        payload = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST
