"""Anthropic's Message Batches API. A job has no name, so only its results show whose it is."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime

from rlmc.models.batches.base import BatchAPI, Json, Result, State, Status, Submission

_JOBS = "messages/batches"
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


class AnthropicBatches(BatchAPI):
    most_requests = 100_000
    most_bytes = 256_000_000
    names_jobs = False

    async def cancel(self, job: str) -> None:
        await self._call("POST", f"{_JOBS}/{job}/cancel", b"{}")

    def _line(self, name: str, body: Json) -> Json:
        return {"custom_id": name, "params": {k: v for k, v in body.items() if k != "stream"}}

    async def _create(self, submission: Submission, lines: Sequence[bytes]) -> str:
        return str((await self._json("POST", _JOBS, b'{"requests":[%b]}' % b",".join(lines)))["id"])

    async def _jobs(self, page: int) -> AsyncIterator[tuple[str, float, Json]]:
        async for job in self._pages(_JOBS, "after_id", page):
            yield job["id"], datetime.fromisoformat(job["created_at"]).timestamp(), job

    def _could_be(self, submission: Submission, job: Json, created: float) -> bool:
        size: int = sum(job["request_counts"].values())
        return created >= submission.earliest and size == submission.requests

    async def _status(self, job: str) -> Status:
        body = await self._json("GET", f"{_JOBS}/{job}")
        counts = body["request_counts"]
        state: State = "expired" if counts["expired"] else "completed"
        state = "cancelled" if counts["canceled"] else state
        done = sum(counts.values()) - counts["processing"]
        return Status(job, state if body["processing_status"] == "ended" else "waiting", done)

    async def _results(self, status: Status) -> list[Result]:
        results: list[Result] = []
        # Not from `results_url`, so that the key goes to no address but the model's own.
        for record in await self._records(f"{_JOBS}/{status.job}/results"):
            name, result = record["custom_id"], record["result"]
            if result["type"] == "succeeded":
                results.append((name, 200, result["message"]))
            elif result["type"] == "errored":
                kind = result["error"].get("error", result["error"]).get("type")
                results.append((name, _STATUSES.get(kind, 500), result["error"]))
        return results
