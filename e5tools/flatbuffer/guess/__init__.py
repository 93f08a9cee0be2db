"""The stages of the schemaless walk, in the order that `walk.py` runs them.

probe    what the bytes at one position could be
columns  one slot across many tables, and the weight of its evidence
survey   which slots hold offsets to tables, text and vectors of those; who owns each byte
gaps     which of the remaining slots hold vectors of scalars, and of what width
widths   how wide the inline fields are
tree     the verdicts as `Node`s
"""
