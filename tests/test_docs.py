"""The manual's commands run, its links lead somewhere, and the Makefile does what it says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from oracles import DUMP, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def run(command, folder):
    environment = os.environ | {"PATH": PATH, "MPLBACKEND": "agg", "MAKEFLAGS": ""}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def scratch(tmp_path):
    for name in "data_samples", "configs":
        shutil.copytree(ROOT / name, tmp_path / name)
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, scratch):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    for language, command in ("sh", ["bash", "-eo", "pipefail"]), ("python", [sys.executable]):
        run([*command, "-c", "\n".join(code for kind, code in blocks if kind == language)], scratch)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_reference_is_fresh():
    made = run([sys.executable, "-m", "docs.make_reference"], ROOT)
    assert made == (ROOT / "docs" / "reference.md").read_text("utf-8"), "run `make reference`"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_rebuilds_only_what_is_stale(scratch):
    def stages(*arguments):
        ready = "INSTALLED=Makefile", "-o", "Makefile", "MLPMDS=mlpmds"
        return re.findall(
            r"^mlpmds (\w+)", run(["make", *ready, *arguments], scratch), re.MULTILINE
        )

    shutil.copy(ROOT / "Makefile", scratch)
    older = shutil.copy2(DUMP, scratch / "Ann's places.txt")
    assert stages("map", f"POINTS={DUMP}") == ["sample", "mds", "train", "project"]
    assert stages("map", f"POINTS={DUMP}") == []
    (scratch / "out" / "model.npz").unlink()
    assert stages("map", f"POINTS={DUMP}") == ["train", "project"]
    assert stages("project", f"POINTS={older}") == ["project"]
    assert stages("map", f"POINTS={older}") == ["sample", "mds", "train", "project"]
