"""Training: from an embedded sample to a network."""
