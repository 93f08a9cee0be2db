"""Reads and writes the E5 file, the manifest of a compiled bundle.

schema.py           binds `schemas/e5.fbs`, or a user's schema, to the fields that the code reads
records.py          decodes the outer tables and each symbol's record into plain values
program.py          builds the frozen `Program` from those values
tree.py             builds a tree with positions from those values, for dumps and diffs
names.py            lists the known chips, element types and backends
writer.py           writes synthetic files
construct_spec.py   makes a Construct spec from the schema
ksy.py              makes the Kaitai Struct spec, from which kaitai_generated.py is compiled
parsers.py          reads a file's values with one of those two in place of our own reader
"""
