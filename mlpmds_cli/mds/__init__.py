"""Multidimensional scaling: the pair kernel, solvers and landmarks."""
