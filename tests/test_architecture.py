"""Imports run one way, and each heavy library stays in its place."""

import ast
import graphlib
import re
import subprocess
import sys
import tomllib

import pytest
from oracles import ROOT

PACKAGE = ROOT / "mlpmds_cli"
# A folder may import those before it. Modules at the top of the package come first of all.
LAYERS = [
    "earth",
    "sampling",
    "mds",
    "model",
    "shapes",
    "design",
    "quality",
    "pipeline",
    "travel",
    "mpse",
    "io",
    "report",
    "plots",
    "stages",
    "api",
    "cli",
]
HOMES = {"click": {"cli"}, "matplotlib": {"plots"}, "joblib": {"stages"}, "distributed": {"stages"}}
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if not path.name.startswith("__"))


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def rank(folder):
    return LAYERS.index(folder) if folder in LAYERS else -1


def layer(path):
    parts = path.relative_to(PACKAGE).parts
    name = parts[0].removesuffix(".py")
    return name if len(parts) > 1 or name in LAYERS else PACKAGE.name


def test_every_folder_has_a_layer():
    assert set(map(layer, MODULES)) == {PACKAGE.name, *LAYERS}


@pytest.mark.parametrize("folder", [PACKAGE.name, *LAYERS])
def test_imports_run_one_way(folder):
    for path in (path for path in MODULES if layer(path) == folder):
        for first, *rest in imported(path):
            assert folder in HOMES.get(first, {folder}), f"{path.name} imports {first}"
            if first == PACKAGE.name:
                assert rank(rest[0]) <= rank(folder), f"{path.name} imports {rest[0]}"


def test_only_the_command_line_names_flags():
    for path in (path for path in MODULES if layer(path) != "cli"):
        assert not re.findall(r"(?<![\w-])--[a-z]{2,}", path.read_text(encoding="utf-8")), path


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def test_there_are_no_import_circles():
    """Late imports count too, and so do those for type checking."""
    paths = {module_name(path): path for path in PACKAGE.rglob("*.py")}

    def module_of(parts):
        return name if (name := ".".join(parts)) in paths else ".".join(parts[:-1])

    graph = {name: set(map(module_of, imported(path))) for name, path in paths.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("mlpmds_cli.errors") < order.index("mlpmds_cli.cli.main")


WATCH_LOGGING = """
import importlib, logging, sys

def watch(owner, name):
    real = getattr(owner, name)
    def watched(*arguments, **options):
        if (caller := sys._getframe(1).f_globals["__name__"]).startswith("mlpmds_cli"):
            print(caller, "calls", name)
        return real(*arguments, **options)
    setattr(owner, name, watched)

for name in "setLevel", "addHandler", "addFilter", "__setattr__":
    watch(logging.Logger, name)
for name in "basicConfig", "disable", "captureWarnings":
    watch(logging, name)
for module in sys.argv[1:]:
    importlib.import_module(module)
print(logging.root.handlers)
"""


def test_importing_configures_no_logging():
    command = [sys.executable, "-c", WATCH_LOGGING, *map(module_name, MODULES)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


def test_every_dependency_is_locked_by_its_version_alone():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    groups = project["dependencies"], *project["optional-dependencies"].values()
    wanted = {re.match(r"[\w-]+", each)[0].lower() for group in groups for each in group}
    lock = (ROOT / "constraints.txt").read_text("utf-8")
    assert wanted <= set(re.findall(r"^([\w-]+)==", lock, re.MULTILINE)), "run `make lock`"
    assert "/" not in lock
