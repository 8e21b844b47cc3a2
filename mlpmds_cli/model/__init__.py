"""The learned projection and its training."""
