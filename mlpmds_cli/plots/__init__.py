"""Figures, and reports for people to read. Only the modules that draw import matplotlib."""
