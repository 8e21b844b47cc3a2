"""`python -m mlpmds_cli` is the `mlpmds` command."""

from mlpmds_cli.cli.main import main

main()
