"""The formats of GIS programs, through GDAL as pyogrio brings it."""
