"""Gemini's Batch API, with the requests and their results inline."""

from collections.abc import AsyncIterator, Sequence
from urllib.parse import quote

from rlmc.models.batches.base import BatchAPI, Json, Result, State, Status, Submission

_ENDINGS: dict[str, State] = {
    "SUCCEEDED": "completed",
    "EXPIRED": "expired",
    "CANCELLED": "cancelled",
    "FAILED": "failed",
}
# A request's error has a gRPC code, where a live one has an HTTP status.
_STATUSES = {3: 400, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 14: 503, 16: 401}
_CANCELLED = 1


class GeminiBatches(BatchAPI):
    most_requests = 100_000
    most_bytes = 20_000_000
    bills_unreturned = ("completed", "cancelled", "failed")

    async def cancel(self, job: str) -> None:
        await self._call("POST", f"{job}:cancel", b"{}")

    def _line(self, name: str, body: Json) -> Json:
        return {"request": body, "metadata": {"key": name}}

    async def _create(self, submission: Submission, lines: Sequence[bytes]) -> str:
        job = b'{"batch":{"displayName":"%b","inputConfig":{"requests":{"requests":[%b]}}}}'
        job %= submission.name.encode(), b",".join(lines)
        model = self.provider.route.model.removeprefix("models/")
        return str((await self._json("POST", f"models/{model}:batchGenerateContent", job))["name"])

    async def _jobs(self, page: int) -> AsyncIterator[tuple[str, float, Json]]:
        after = ""
        while True:
            found = await self._json("GET", f"batches?pageSize={page}{after}")
            for job in found.get("operations", ()):
                yield job["name"], 0, job  # no order is promised, so no time ends a search
            if not found.get("nextPageToken"):
                return
            after = f"&pageToken={quote(found['nextPageToken'], safe='')}"

    def _could_be(self, submission: Submission, job: Json, created: float) -> bool:
        return bool(job.get("metadata", {}).get("displayName") == submission.name)

    async def _status(self, job: str) -> Status:
        body = await self._json("GET", job)
        about = body["metadata"]
        state = _ENDINGS.get(about.get("state", "").rpartition("_")[2], "waiting")
        counts = about.get("batchStats", {})
        done = sum(int(counts.get(f"{kind}RequestCount", 0)) for kind in ("successful", "failed"))
        return Status(job, state, done, body.get("error", {}).get("message", ""), body=body)

    async def _results(self, status: Status) -> list[Result]:
        output = status.body.get("response") or status.body["metadata"].get("output", {})
        results: list[Result] = []
        for record in output.get("inlinedResponses", {}).get("inlinedResponses", ()):
            name, error = record.get("metadata", {}).get("key", ""), record.get("error", {})
            if "response" in record:
                results.append((name, 200, record["response"]))
            elif error.get("code") != _CANCELLED:
                code = _STATUSES.get(error.get("code"), 500)
                results.append((name, code, {"error": error | {"code": code}}))
        return results
