"""Small weighted samples that stand in for large tables."""
