"""What a low stress can hide: undetermined points, outliers, and cameras outside the model."""
