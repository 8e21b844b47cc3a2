"""Lines and polygons: onto a map, back from it, and as weighted points. It loads shapely."""
