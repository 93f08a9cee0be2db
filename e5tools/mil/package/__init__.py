"""MIL's protobuf form: an `.mlmodel`, alone or in an `.mlpackage`.

wire.py       tells what a model is, without the protobuf library    messages.py      the messages that we read
reader.py     makes a `MilProgram` of them                           values.py        types and constants
manifest.py   finds a package's model                                description.py   flexible shapes and metadata
"""
