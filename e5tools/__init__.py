"""Read, diff and explain what Apple's Neural Engine compiler writes."""

__version__ = "0.1.0"
