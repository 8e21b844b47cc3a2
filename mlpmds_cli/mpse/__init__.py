"""Multi-perspective simultaneous embedding with hidden points."""
