"""The compiler's caches. Nothing here changes one.

places.py    where macOS keeps them
layout.py    what a path says: owner, OS build, device
search.py    roots -> the folders that are entries
entry.py     one such folder -> an `Entry` of model.py, with reading.py for its bundles and leftovers.py
summary.py   an E5 -> the little that a scan needs; skeleton.py spares it the decoding of like files
jobs.py      shares that work among processes
identity.py  what makes two E5 files one program
waste.py     which bytes serve nothing; recompiles.py: which entries are one program
daemon.py    the size of com.apple.aned
scan.py      all of that -> a `Scan`, narrowed by a `Selection`
pull.py      a scan -> a corpus, with target.py for its folder and cases.py for the files of one case
source.py    the MIL of a case
shipped.py   the bundles outside any cache that a pull takes too
"""
