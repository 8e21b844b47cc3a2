"""Learn the flat map on which a set of places has the truest distances."""
