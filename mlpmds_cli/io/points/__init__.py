"""The rows of tables as coordinates and weights."""
