"""Figures, and reports for people to read. Only the modules that draw import matplotlib."""

import logging

# Without a home folder matplotlib works from a temporary one, and would say so on every run.
logging.getLogger("matplotlib").setLevel(logging.ERROR)
