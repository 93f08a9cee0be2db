"""Makes corpora by compiling one program at many shapes.

grid.py        `--dim` values -> the parameters of each case
operations.py  the built-in programs; template.py: a user's own
source.py      one case's MIL text with its seeded weights, which weights.py writes
backend.py     what a compiler is to a sweep: e5rt.py, inmemory.py and synthetic.py are the three
child.py       runs worker.py, the only process that loads Apple's code (espresso.py; ane.py on objc.py)
folder.py      the corpus on disk: whose it is, and what is done
run.py         `run_sweep`, with options.py for its defaults and limits.py for its warnings
doctor.py      `run_doctor`: trials.py compiles, verdicts.py compares, pack.py writes the zip
"""
