"""Reads any FlatBuffer, with a schema or without one. Nothing in this package knows about E5.

schema.py    a parsed schema; fbs.py and fbs_syntax.py read it from text, and fbs_writer.py writes it
decode.py    decodes a buffer by a schema, with the cached plans of plans.py
nodes.py     a buffer as a tree with positions, which locate.py builds from decoded values
walk.py      guesses that tree without a schema, by the stages in guess/
infer.py     builds a schema from what evidence.py has added up over many trees
"""
