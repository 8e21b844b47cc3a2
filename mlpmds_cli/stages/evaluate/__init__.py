"""`eval`: a map or a cloud, scored."""
