"""The compiler's caches. Nothing here changes one.

places.py    where macOS keeps them
layout.py    what a path says: owner, OS build, device
search.py    roots -> the folders that are entries
entry.py     one such folder -> an `Entry` of model.py, with reading.py for its E5 files
jobs.py      shares that work among processes
identity.py  what makes two E5 files one program
waste.py     which bytes serve nothing; recompiles.py: which entries are one program
scan.py      all of that -> a `Scan`, narrowed by a `Selection`
pull.py      a scan -> a corpus, with target.py for its folder and cases.py for the files of one case
"""
