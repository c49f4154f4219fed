"""Silver to answers."""
