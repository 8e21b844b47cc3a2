"""The Python interface: scikit-learn estimators over the same code and files as the commands."""
