"""Questions about loaded files: check, correlate, diff and the laws behind fields."""
