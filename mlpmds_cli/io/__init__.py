"""Point tables, matrices, views and artifacts, read and written."""
