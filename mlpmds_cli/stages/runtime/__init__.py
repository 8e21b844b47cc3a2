"""Where a pass over the rows runs, and how it shows progress."""
