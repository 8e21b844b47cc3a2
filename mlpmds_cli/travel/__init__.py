"""Maps of travel times: learn from the measured distances of some places, and place any."""
