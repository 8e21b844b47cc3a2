"""Paths, URIs and pipes, and outputs that appear whole or not at all."""
