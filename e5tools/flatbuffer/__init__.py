"""Reads any FlatBuffer, with a schema or without one. Nothing in this package knows about E5."""
