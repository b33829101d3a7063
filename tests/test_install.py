"""The package alone is built and installed; its dependencies are the running interpreter's."""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ALONE = ["--quiet", "--no-deps", *(["--no-index", "--no-build-isolation"] if find_spec("hatchling") else [])]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy the work tree"]):
        run(*git, *step, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_example_runs_outside_the_checkout(source, repository, tmp_path):
    pip, site = [sys.executable, "-m", "pip"], tmp_path / "site"
    package = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(*pip, "wheel", *ALONE, "--wheel-dir", tmp_path, repository)
        (package,) = tmp_path.glob("*.whl")
    run(*pip, "install", *ALONE, "--no-compile", "--target", site, package)
    outside = {"cwd": tmp_path, "env": {"PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", "import bayplan; print(bayplan.__file__)", **outside).startswith(str(site))
    assert run(site / "bin/bayplan", "--version", **outside).startswith("bayplan 0.")
    assert run(site / "bin/bayplan", "simulate", "--example", **outside).startswith("30 jobs on 8 nodes")
