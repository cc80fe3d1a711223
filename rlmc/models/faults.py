"""Tell providers' errors apart."""

import re

from dspy import lm15

from rlmc.models.credentials import scrub as scrub
from rlmc.models.exchange import FaultKind

# Several providers send these with a plain 400 or 429, so only the words tell.
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|prompt is too long|maximum (model length|number of tokens)"
    r"|input token count.*exceeds|too many (input )?tokens|request[ _]too[ _]large",
    re.IGNORECASE,
)
_POLICY = re.compile(
    r"content[ _-]?(policy|filter|management)|usage polic|safety|moderation|flagged"
    r"|invalid_prompt|prohibited|blocked",
    re.IGNORECASE,
)
_BALANCE = re.compile(
    r"insufficient[ _](quota|balance|credits|funds)|credit balance|billing[ _]hard[ _]limit"
    r"|api usage limits",
    re.IGNORECASE,
)
_KEY = re.compile(r"api[ _]key (not valid|expired)|(invalid|incorrect)[ _]api[ _]key", re.I)
_UNREACHED = re.compile(r"failed to connect|timed out connecting|cannot connect|tls", re.I)


def classify(error: Exception) -> tuple[FaultKind, str]:
    """The kind of fault, and advice for the user where there is any."""
    status = getattr(error, "status", None) or 0
    said = f"{getattr(error, 'provider_code', '')} {getattr(error, 'message', error)}"
    if isinstance(error, lm15.BillingError) or status == 402 or _BALANCE.search(said):
        return "fatal", "Add credit to the account, then run again."
    if isinstance(error, lm15.ContextLengthError) or status == 413 or _OVERFLOW.search(said):
        return "overflow", ""
    if isinstance(error, lm15.RateLimitError) or status == 429:
        return "throttled", ""
    if _POLICY.search(said) if status in (400, 422) else status == 403 and "flagged" in said:
        return "refused", ""
    if isinstance(error, lm15.AuthError) or status in (401, 403) or _KEY.search(said):
        return "fatal", "Check the API key."
    if isinstance(error, lm15.UnsupportedModelError) or status in (404, 405):
        return "fatal", "Check the model's name and the server's address."
    if isinstance(error, lm15.ConfigurationError) or "Missing credentials" in said:
        return "fatal", ""
    if isinstance(error, lm15.InvalidRequestError | lm15.CapabilityError):
        return "rejected", ""
    if isinstance(error, lm15.TransportError) and _UNREACHED.search(said):
        return "unreachable", "Check that the server is running and that its address is right."
    return "lost", ""


def is_filtered_reply(error: Exception) -> bool:
    """Gemini blocks content with status 200 and bills for it. DSPy raises that with no status."""
    invalid = type(error) is lm15.InvalidRequestError
    return (
        invalid and getattr(error, "provider", None) is not None and not getattr(error, "status", 0)
    )
