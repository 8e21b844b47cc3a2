"""Coordinates, distances and projections on WGS84."""
