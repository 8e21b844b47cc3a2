"""`project`: a model applied to files and folders."""
