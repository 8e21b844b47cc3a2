"""How true a map or a cloud is."""
