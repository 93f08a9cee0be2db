"""The speed targets, as ratios measured in one run: `python -m benchmarks.speed [PART...]`."""
