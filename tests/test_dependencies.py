import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent
RUN_IN_A_SUBPROCESS = {"cffi", "pip", "setuptools"}
BROUGHT_BY_ANOTHER = {"llvmlite", "pydantic-core", "psutil"}  # numba, pydantic and Ray


def normal(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_modules():
    for path in (ROOT / "tegva").rglob("*.py"):
        for line in re.findall(r"^ *(import [\w.]+|from [\w.]+ import)\b", path.read_text("utf-8"), re.MULTILINE):
            yield line.split()[1].partition(".")[0]


def test_the_dependencies_are_what_the_package_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = {normal(name) for extra in ("ray", "torch") for name in project["optional-dependencies"][extra]}
    owners = packages_distributions()
    modules = set(imported_modules()) - sys.stdlib_module_names - {"tegva", "datasets"}  # the card's example has it
    imported = {normal(owners.get(module, [module])[0]) for module in modules}
    assert set(map(normal, project["dependencies"])) == imported - extras - BROUGHT_BY_ANOTHER | RUN_IN_A_SUBPROCESS
