"""Tell providers' errors apart."""

import re

from dspy import lm15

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
_THROTTLE = re.compile(
    r"ThrottlingException|too many tokens,? (please wait|per (min|day))", re.IGNORECASE
)
_OVERLOAD = re.compile(r"overloaded|high demand|(over|at|no) capacity", re.IGNORECASE)
_PROXY = re.compile(r"upstream|reset|timed? ?out", re.IGNORECASE)  # the model may have answered
_NO_QUOTA = re.compile(r"limit: 0\b|quotaId\W+\w*PerDay")
_NO_MODEL = re.compile(r"(invalid|unknown) model\b|not a valid model", re.IGNORECASE)
_NO_PICTURES = re.compile(
    r"image(_url|s| inputs?)? (is|are) (not|only) supported|not a multi-?modal model"
    r"|(n't|not|that) support (image|multi-?modal|vision)(?! ?(format|type))|unknown variant .image"
    r"|required for image input",
    re.IGNORECASE,
)
_WAIT = re.compile(r"(?:retryDelay\W+|retry in )(\d+(?:\.\d+)?)s")
_UNREACHED = re.compile(r"failed to connect|timed out connecting|cannot connect|tls", re.I)

CHECK_KEY = "Check the API key."
CHECK_NAME = "Check the model's name and the server's address."


def classify(error: Exception) -> tuple[FaultKind, str]:
    """The kind of fault, and advice for the user where there is any."""
    code = str(getattr(error, "provider_code", ""))
    said = f"{code} {getattr(error, 'message', error)}"
    # OpenRouter sends some errors with status 200, and the real status as their code.
    status = getattr(error, "status", None) or (int(code) if re.fullmatch(r"\d{3}", code) else 0)
    if (partial := getattr(error, "partial", None)) and partial.usage.output_tokens:
        return "lost", ""
    if _NO_PICTURES.search(said):
        return "fatal", "It takes no pictures. Name a model that does, or read them with --ocr."
    if status == 429 and _NO_QUOTA.search(f"{said} {getattr(error, 'body', '')}"):
        return "fatal", "The account has no quota left for this model. Check its plan."
    if _THROTTLE.search(said) or (status == 402 and wait_asked(error)):
        return "throttled", ""
    if isinstance(error, lm15.BillingError) or status == 402 or _BALANCE.search(said):
        return "fatal", "Add credit to the account, then run again."
    if isinstance(error, lm15.ContextLengthError) or status == 413 or _OVERFLOW.search(said):
        return "overflow", ""
    if isinstance(error, lm15.RateLimitError) or status == 429:
        return "throttled", ""
    if _POLICY.search(said) if status in (400, 422) else status == 403 and "flagged" in said:
        return "refused", ""
    if isinstance(error, lm15.AuthError) or status in (401, 403) or _KEY.search(said):
        return "fatal", CHECK_KEY
    is_missing = isinstance(error, lm15.UnsupportedModelError) or status in (404, 405)
    if is_missing or _NO_MODEL.search(said):
        return "fatal", CHECK_NAME
    is_overload = status == 529 or (status >= 500 and _OVERLOAD.search(said))
    if is_overload or (status == 503 and not _PROXY.search(said)):
        return "throttled", ""
    if isinstance(error, lm15.ConfigurationError) or "Missing credentials" in said:
        return "fatal", ""
    if isinstance(error, lm15.InvalidRequestError | lm15.CapabilityError) or status in (400, 422):
        return "rejected", ""
    if isinstance(error, lm15.TransportError) and _UNREACHED.search(said):
        return "unreachable", "Check that the server is running and that its address is right."
    return "lost", ""


def wait_asked(error: Exception) -> float | None:
    """Seconds, from a Retry-After header or, as Gemini gives them, from the body."""
    stated = _WAIT.search(f"{getattr(error, 'body', '')} {error}")
    return getattr(error, "retry_after", None) or (float(stated[1]) if stated else None)


def is_filtered_reply(error: Exception) -> bool:
    """Gemini blocks content with status 200 and bills for it. DSPy raises that with no status."""
    is_reply = getattr(error, "provider", None) is not None and not getattr(error, "status", 0)
    return is_reply and type(error) is lm15.InvalidRequestError
