"""The stages that guess a FlatBuffer's structure, in the order in which `walk.py` runs them.

probe.py    tests what the bytes at one position could be
survey.py   decides which slots lead to tables, to strings and to vectors of those, and which object owns each byte
gaps.py     decides which of the remaining slots lead to vectors of scalars, and how wide their elements are
tree.py     decides how wide the inline fields are, and turns all the decisions into nodes
"""
