"""Tables as the bytes of each file format."""
