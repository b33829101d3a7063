"""Structured logs: one JSON object per line on standard error."""

import json
import logging
import re
from datetime import UTC, datetime

_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime"}
# Nothing logs a token on purpose, but a proxy's error page may quote a request, and a library its input.
_TOKEN = re.compile(r"""(\bbearer +|token\\*["']: *\\*["'])[\w.~+/=:-]+|\beyJ[\w-]+\.[\w.-]+""", re.IGNORECASE)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {
            "time": moment.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {key: value for key, value in vars(record).items() if key not in _NOT_EXTRA and key not in line}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        # ASCII output, so that no control character in a name reaches a terminal.
        return _TOKEN.sub(r"\1(token)", json.dumps(line, default=str))


def _matters(record: logging.LogRecord) -> bool:
    """uvloop reports a "fatal error" when TLS has bytes left for a connection that is closed already."""
    error = record.exc_info and record.exc_info[1]
    return not (record.name == "asyncio" and isinstance(error, RuntimeError) and "the handler is closed" in str(error))


def configure_logs(level: int | str) -> None:
    """`level` is one of logging's, or its name in either case."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    handler.addFilter(_matters)
    logging.basicConfig(level=level.upper() if isinstance(level, str) else level, handlers=[handler], force=True)
    logging.captureWarnings(True)
