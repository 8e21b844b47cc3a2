"""Print the command reference, from each command's `--help`. `make reference` runs this."""

from click.testing import CliRunner

from mlpmds_cli.cli import COMMANDS
from mlpmds_cli.cli.main import cli


def section(*command: str) -> str:
    done = CliRunner().invoke(
        cli, [*command, "--help"], prog_name="mlpmds", terminal_width=100, catch_exceptions=False
    )
    return f"\n## {' '.join(['mlpmds', *command])}\n\n```text\n{done.stdout}```"


print("# Command reference\n\nThe `--help` of every command. `make reference` writes this page.")
print(section(), *map(section, COMMANDS), sep="\n")
