"""Failed requests, and how long to wait before the next try."""

import random

import msgspec

_LONGEST_MESSAGE = 2000
_LONGEST_RETRY_AFTER = 60


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: int = 0


class _Status(msgspec.Struct):
    message: str
    code: int = 0
    reason: str = ""
    details: _Details | None = None


class ApiError(Exception):
    """The API server refused a request or, with status 0, gave no answer."""

    def __init__(self, status: int, reason: str, message: str, retry_after: float = 0) -> None:
        self.status = status
        self.reason = reason
        self.message = message[:_LONGEST_MESSAGE]
        self.retry_after = min(retry_after, _LONGEST_RETRY_AFTER)
        super().__init__(f"{status} {reason}: {self.message}" if status else self.message)

    @property
    def outcome_unknown(self) -> bool:
        """Whether a write that failed in this way may still have been stored."""
        return self.status == 0 or self.status >= 500


def refusal(body: bytes, status: int = 0, reason: str = "", retry_after: str = "") -> ApiError:
    """The error in an answer's Status object. A load balancer answers in plain text, with only the HTTP parts."""
    try:
        given = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError):
        given = _Status(body.decode(errors="replace").strip())
    seconds = int(retry_after) if retry_after.isdecimal() else (given.details or _Details()).retry_after_seconds
    return ApiError(status or given.code, given.reason or reason, given.message, seconds)


def backoff(failures: int, retry_after: float = 0) -> float:
    """Seconds to wait after this many failures in a row: what the server asked for, plus up to 0.2, 0.4, ... 10."""
    longest = min(0.1 * 2.0 ** min(failures, 10), 10.0)
    return retry_after + random.uniform(longest / 2, longest)
