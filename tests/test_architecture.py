"""Imports run one way, and each heavy library stays in its place."""

import ast
import re

import pytest
from oracles import ROOT

PACKAGE = ROOT / "mlpmds_cli"
# A folder may import those before it. Modules at the top of the package come first of all.
LAYERS = [
    "earth",
    "sampling",
    "mds",
    "model",
    "quality",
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
    return parts[0] if len(parts) > 1 else PACKAGE.name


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
