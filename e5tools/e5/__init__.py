"""The E5 manifest.

schema.py    binds `schemas/e5.fbs`, or a user's schema, to the fields that the code reads
records.py   bytes -> the outer tables and each symbol's record, as plain values
program.py   those values -> the frozen `Program` of model.py
tree.py      those values -> a `Node` tree with positions, for dumps and diffs
writer.py    synthetic files
"""
