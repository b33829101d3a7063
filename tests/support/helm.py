"""Real Helm, from conda-forge."""

import subprocess

from bayplan.sandbox.binaries import installed

VERSION = "4.2.0"


def helm(*arguments, stdin=None):
    program = installed(f"helm-{VERSION}", [f"kubernetes-helm=={VERSION}"]) / "helm"
    command, env = [program, *map(str, arguments)], {"HOME": "/nonexistent"}
    return subprocess.run(command, input=stdin, capture_output=True, text=True, env=env)
