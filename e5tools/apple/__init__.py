"""All that calls Apple's compilers and runtimes, and a stand-in compiler for other systems. None has run on a Mac.

backend.py     what `sweep`, `compile` and `run` need of a compiler; options.py has their defaults and limits
backends.py    the four ways to reach Apple's compiler; synthetic.py is the stand-in
source.py      a compiler's input; user_model.py makes one from a model that the user names
evaluation.py  times a program, and compares its outputs with those of the evaluator in `mil/`
host.py        describes the machine, and finds its libraries
child.py       starts `worker/`, the only process that loads Apple's code
"""
