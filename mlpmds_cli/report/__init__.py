"""Results in sentences and tables, for the terminal and the HTML page."""
