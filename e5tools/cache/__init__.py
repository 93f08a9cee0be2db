"""The compiler's caches."""
