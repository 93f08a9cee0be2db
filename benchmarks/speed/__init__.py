"""Measures the speed targets as ratios within one run: `python -m benchmarks.speed [PART...]`."""
