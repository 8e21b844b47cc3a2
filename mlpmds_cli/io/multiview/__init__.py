"""Views and clouds."""
