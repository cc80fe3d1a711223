"""OpenAI's Batch API, which compatible servers copy: upload a file, then start a job on it."""

import json
import secrets
from collections.abc import AsyncIterator, Sequence

from rlmc.models.batches.base import BatchAPI, Json, Result, State, Status, Submission

_ENDINGS: tuple[State, ...] = ("completed", "expired", "cancelled", "failed")
_NOT_RUN = ("batch_expired", "batch_cancelled")


class OpenAIBatches(BatchAPI):
    most_requests = 50_000
    most_bytes = 200_000_000

    @property
    def _endpoint(self) -> str:
        return "/v1/responses" if self.provider.route.api == "responses" else "/v1/chat/completions"

    async def upload(self, lines: Sequence[bytes]) -> str:
        boundary = secrets.token_hex(16)
        field = f"--{boundary}\r\nContent-Disposition: form-data; name="
        head = (
            f'{field}"purpose"\r\n\r\nbatch\r\n{field}"file"; filename="rlmc.jsonl"\r\n'
            "Content-Type: application/jsonl\r\n\r\n"
        )
        form = b"".join([head.encode(), b"\n".join(lines), f"\n\r\n--{boundary}--\r\n".encode()])
        answer = await self._call(
            "POST", "files", form, f"multipart/form-data; boundary={boundary}"
        )
        with self._reading():
            return str(json.loads(answer)["id"])

    async def cancel(self, job: str) -> None:
        await self._call("POST", f"batches/{job}/cancel", b"{}")

    def _line(self, name: str, body: Json) -> Json:
        return {"custom_id": name, "method": "POST", "url": self._endpoint, "body": body}

    async def _create(self, submission: Submission, lines: Sequence[bytes]) -> str:
        job = {
            "input_file_id": submission.upload,
            "endpoint": self._endpoint,
            "completion_window": "24h",
            "metadata": {"rlmc": submission.name},
        }
        return str((await self._json("POST", "batches", json.dumps(job).encode()))["id"])

    async def _jobs(self, page: int) -> AsyncIterator[tuple[str, float, Json]]:
        async for job in self._pages("batches", "after", page):
            yield job["id"], job.get("created_at") or 0, job

    def _could_be(self, submission: Submission, job: Json, created: float) -> bool:
        return job.get("input_file_id") == submission.upload  # some servers drop metadata

    async def _status(self, job: str) -> Status:
        body = await self._json("GET", f"batches/{job}")
        counts = body.get("request_counts") or {}
        errors = (body.get("errors") or {}).get("data") or []
        return Status(
            job,
            body["status"] if body["status"] in _ENDINGS else "waiting",
            (counts.get("completed") or 0) + (counts.get("failed") or 0),
            errors[0].get("message") or "" if errors else "",
            any(error.get("code") == "token_limit_exceeded" for error in errors),
            body,
        )

    async def _results(self, status: Status) -> list[Result]:
        results: list[Result] = []
        for file in filter(None, map(status.body.get, ("error_file_id", "output_file_id"))):
            for record in await self._records(f"files/{file}/content"):
                name, response, error = (record.get(k) for k in ("custom_id", "response", "error"))
                if response:
                    results.append((str(name), response["status_code"], response.get("body") or {}))
                elif (error or {}).get("code") not in _NOT_RUN:
                    results.append((str(name), 500, {"error": error or {}}))
        return results
