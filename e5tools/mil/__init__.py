"""MIL, the language of Core ML's programs: how it is read, and how it is run.

program.py       a parsed program, with its element types in dtypes.py
parser.py        reads text, with scanner.py; listing.py writes it
package/         reads the protobuf form
description.py   what a model tells its callers
analytics.py     what the compiler adds to a program in an `analytics.mil`
weight_file.py   reads the records of a weight file, and weight_writer.py writes one
constants.py     how a constant is made from stored values; encoding.py names its compression
graph.py         a function with its names resolved
operations/      the definition of each operation, with the array arithmetic of arrays.py
inference.py     works out a graph's types and shapes
evaluate.py      runs a graph, on inputs that inputs.py checks or makes
"""
