"""Programs from conda-forge, fetched on first use and kept in the user's cache."""

import asyncio
import fcntl
import os
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from bayplan.sandbox.errors import SandboxError

KUBERNETES_VERSION = "1.34.3"
_PAUSES = (2, 10, 30)  # a name lookup or a download fails now and then


def kubernetes() -> Path:
    """The folder with etcd, kubectl and the programs of the control plane."""
    if given := os.environ.get("K8S_BIN"):
        return Path(given).absolute()
    packages = [f"kubernetes-server=={KUBERNETES_VERSION}", f"kubernetes-client=={KUBERNETES_VERSION}", "etcd"]
    return installed(f"kubernetes-{KUBERNETES_VERSION}", packages)


def installed(name: str, packages: Sequence[str]) -> Path:
    """The `bin` folder of these packages. The cache knows them by `name` alone, so that should hold the version."""
    prefix = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "bayplan" / name
    if not prefix.exists():
        if not find_spec("rattler"):
            raise SandboxError(f"fetching {name} needs the sandbox extra: run pip install '.[sandbox]' in a clone")
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with prefix.with_name(f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not prefix.exists():
                _fetch(packages, prefix)
    return prefix / "bin"


def _fetch(packages: Sequence[str], prefix: Path) -> None:
    """The folder appears whole or not at all, so an interrupted download is not taken for an install."""
    print(f"Fetching {prefix.name} from conda-forge into {prefix.parent}, once", file=sys.stderr, flush=True)
    scratch = prefix.with_name(f"{prefix.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)  # of a process that was killed
    try:
        asyncio.run(_install(packages, scratch))
        (scratch / "prefix").rename(prefix)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


async def _install(packages: Sequence[str], scratch: Path) -> None:
    import rattler
    from rattler.exceptions import GatewayError, InstallerError, SolverError

    for pause in (*_PAUSES, None):
        try:
            records = await rattler.solve(
                ["conda-forge"],
                packages,
                gateway=rattler.Gateway(cache_dir=scratch / "index"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            await rattler.install(records, scratch / "prefix", cache_dir=scratch / "packages", show_progress=False)
        except SolverError as error:
            wanted = f"{', '.join(packages)} for {rattler.Platform.current()}"
            raise SandboxError(f"conda-forge has no build of {wanted}: {str(error).strip()}") from error
        except (GatewayError, InstallerError) as error:
            if pause is None:
                raise SandboxError(f"cannot fetch from conda-forge: {error}") from error
            print(f"Trying again in {pause} s: {str(error).splitlines()[0]}", file=sys.stderr, flush=True)
            await asyncio.sleep(pause)
        else:
            return
