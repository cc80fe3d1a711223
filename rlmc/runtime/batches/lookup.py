"""Ask after a ticket's job, or cancel it, from outside its run."""

from contextlib import AsyncExitStack

from rlmc.errors import Refused
from rlmc.models.batches import batch_api
from rlmc.models.batches.base import BatchAPI, CallFailed
from rlmc.models.endpoint import Endpoint, connect
from rlmc.models.model import Model
from rlmc.runtime.batches.tickets import Ticket

_UNCONFIRMED = (
    "Its run was stopped while submitting it, and the provider's jobs have no names, so rlmc "
    "cannot tell which it is before it ends. It may be {}. Cancel it in the provider's console."
)


async def look_up(
    ticket: Ticket, api_key_env: str | None, cancel: bool
) -> tuple[str, int | None, str | None]:
    """Its state, how many of its requests are done, and what went wrong in asking."""
    try:
        async with AsyncExitStack() as closing:
            endpoint = _endpoint(ticket, api_key_env)
            closing.push_async_callback(endpoint.engine.close)
            await endpoint.engine.prepare()
            if not (api := batch_api(endpoint)):
                raise Refused(f"{endpoint.name} has no batch API.")
            return await _ask(api, ticket, cancel)
    except (Refused, CallFailed) as error:
        return "lost" if getattr(error, "status", 0) == 404 else "unknown", None, str(error)


async def _ask(api: BatchAPI, ticket: Ticket, cancel: bool) -> tuple[str, int | None, str | None]:
    jobs = [ticket.job] if ticket.job else await api.find(ticket.submission)
    if not jobs:
        return "not submitted", None, None
    if not (ticket.job or api.names_jobs):
        return "unconfirmed", None, _UNCONFIRMED.format(" or ".join(jobs))
    status = await api.status(jobs[0])
    if cancel and status.state == "waiting":
        await api.cancel(jobs[0])
        return "cancelling", status.done, None
    return status.state, status.done, None


def _endpoint(ticket: Ticket, api_key_env: str | None) -> Endpoint:
    name, address = ticket.model["name"] or "", ticket.model["address"]
    variable = api_key_env or ticket.model["api_key_env"]
    if not (address and name.startswith(("anthropic/", "gemini/"))):
        return connect(Model(name, api_base=address, api_key_env=variable))
    connect(Model(name))  # it keeps DSPy's import off the network
    import dspy

    return connect(Model(dspy.LM(name, api_base=address), api_key_env=variable))
