"""All that calls Apple's compiler and runtime, and the synthetic stand-in for them.

run.py         `run_sweep`; refine.py adds the cases that `explain` asks for; options.py: defaults; results.py
compiling.py   `compile_model`      running.py  `run_model`      tracing.py  `trace_model`      doctor/  `run_doctor`
grid.py        `--dim` values -> the parameters of each case; expression.py: arithmetic on them
source.py      one case's MIL and weights, from operations.py (built in), template.py or model.py (a user's own)
job.py         compiles cases into folder.py's corpus on disk, with limits.py for its warnings
backend.py     what a compiler is here; backends.py picks e5rt.py, inmemory.py, hwx.py, coreml.py or synthetic.py
evaluation.py  times a program, and holds its outputs against reference.py
child.py       runs `worker/`, the only process that loads Apple's code; host.py finds the libraries
"""
