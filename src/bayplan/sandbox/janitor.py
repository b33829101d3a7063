"""A script that leads a process group. When its input closes, it kills the group and removes a folder.

Its input closes however the process that started it ends, so nothing outlives even a SIGKILL.
"""

import os
import shutil
import signal
import sys

if __name__ == "__main__":
    for ignored in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ignored, signal.SIG_IGN)
    sys.stdin.buffer.read()
    group = os.getpid()
    if os.fork():
        os.wait()
    else:  # a leader cannot leave its group, but its child can
        os.setsid()
        os.killpg(group, signal.SIGKILL)
        for _ in range(3):  # a dying process may finish making a file
            shutil.rmtree(sys.argv[1], ignore_errors=True)
