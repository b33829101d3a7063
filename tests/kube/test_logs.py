import json
import subprocess
import sys
from datetime import datetime, timedelta

PROGRAM = r"""
import logging, pathlib, warnings
from bayplan.kube.logs import configure_logs

configure_logs("info")
log = logging.getLogger("bayplan.live")
log.debug("too quiet")
log.info("bound %d pods", 8, extra={"job": "a\n\x1b[31m\x9b", "file": pathlib.Path("x"), "level": "mine"})
try:
    1 / 0
except ZeroDivisionError:
    log.exception("failed")
closed = RuntimeError("unable to perform operation on <TCPTransport closed=True>; the handler is closed")
logging.getLogger("asyncio").error("Fatal error on SSL protocol", exc_info=closed)
warnings.warn("old")
"""


def test_each_record_is_one_line_of_json_on_standard_error():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
    assert done.stdout == ""
    assert all(line.isprintable() for line in done.stderr.splitlines())
    bound, failed, warned = map(json.loads, done.stderr.splitlines())
    assert datetime.fromisoformat(bound.pop("time")).utcoffset() == timedelta(0)
    assert bound == {
        "level": "info",
        "logger": "bayplan.live",
        "message": "bound 8 pods",
        "job": "a\n\x1b[31m\x9b",
        "file": "x",
    }
    assert "ZeroDivisionError" in failed["exception"]
    assert warned["level"] == "warning"
