import pkgutil
import tomllib
from pathlib import Path

from bayplan import scheduler


def test_the_import_contract_protects_all_but_the_door_and_the_view():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    (contract,) = (each for each in project["tool"]["importlinter"]["contracts"] if "one door" in each["name"])
    modules = {each.name for each in pkgutil.iter_modules(scheduler.__path__)}
    protected = {name.removeprefix("bayplan.scheduler.") for name in contract["protected_modules"]}
    assert modules - protected == {"engine", "events", "decisions", "view"}
