"""The best CRS for a region: fitted polynomials, tuned standard projections and their rivals."""
