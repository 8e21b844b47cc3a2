"""Photographs: pinhole cameras, for keypoints that orthographic ones do not explain."""
