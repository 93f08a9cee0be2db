"""The child process: the only one that loads Apple's code. None of it has run on a Mac.

__main__.py     does one job                        native.py    what the jobs share
espresso.py     e5rt's compiler                     streams.py   e5rt's loading and evaluation
objc.py         Objective-C and Foundation          ane.py       `_ANEInMemoryModel`; surfaces.py: its buffers
anecompiler.py  `ANECCompile`                       coreml.py    Core ML; hooks.py: the calls that it makes
"""
