"""The command line: parse, call one stage, report."""

import importlib

import click

# In the order of `--help`. Each is the `command` of the module of the same name.
COMMANDS = (
    "design",
    "run",
    "sample",
    "mds",
    "train",
    "project",
    "lmds",
    "eval",
    "plot",
    "export",
    "info",
    "mpse",
    "simulate",
)


def load_command(name: str) -> click.Command:
    return importlib.import_module(f"mlpmds_cli.cli.{name}").command
