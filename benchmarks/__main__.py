"""`python -m benchmarks [SUITE...]` measures suites, and rewrites their tables in the docs."""

import importlib
import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import ROOT, WORK, Row

SUITES = (
    "accuracy",
    "design",
    "learning",
    "projecting",
    "scaling",
    "methods",
    "using",
    "judging",
    "gis",
    "mpse",
    "travel",
    "library",
)
PAGE = ROOT / "docs" / "benchmarks.md"
_LIBRARIES = ("numpy", "pyarrow", "pyproj", "scikit-learn", "numba")


def machine() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    return (
        f"{os.cpu_count()} cores of {names[0] if names else platform.machine()}, "
        f"{platform.system()}, Python {platform.python_version()}, {libraries}."
    )


def table_line(row: Row) -> str:
    target = row.target + {True: "", False: ": **missed**", None: ""}[row.met]
    return f"| {row.job} | {row.against} | {row.measured} | {target} |"


def write_section(title: str, body: str) -> None:
    """Replace the page's section of this title, or add it at the end."""
    head, *rest = PAGE.read_text(encoding="utf-8").split("\n## ")
    sections = dict(section.split("\n", 1) for section in rest) | {title: f"\n{body}\n"}
    text = "\n## ".join([head, *(f"{name}\n{content}" for name, content in sections.items())])
    PAGE.write_text(text, encoding="utf-8")


def main(names: list[str]) -> None:
    if unknown := set(names) - set(SUITES):
        sys.exit(f"No suite is called {', '.join(unknown)}; there are {', '.join(SUITES)}.")
    WORK.mkdir(parents=True, exist_ok=True)
    write_section("Machine", machine())
    for name in names or SUITES:
        suite = importlib.import_module(f"benchmarks.suites.{name}")
        lines = ["| job | against | measured | target |", "|---|---|---|---|"]
        print(f"\n{suite.TITLE}")
        for row in suite.rows():
            lines.append(table_line(row))
            print(lines[-1], flush=True)
        write_section(suite.TITLE, "\n".join(lines))


main(sys.argv[1:])
