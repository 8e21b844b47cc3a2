"""Figures of artifacts; the only user of matplotlib."""
