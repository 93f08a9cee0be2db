"""`cache scan` and `cache pull`, which read the compiler's caches and never change them.

scan.py         runs a scan, and selection.py has its filters
search.py       finds the entries under the roots, or at the places that places.py knows
entry.py        reads one entry, with bundle.py for each E5; shipped.py reads the bundles outside a cache
live_files.py   lists and opens files that an app may change meanwhile
waste.py        decides which entries are not needed, and recompiles.py which were compiled more than once
pull.py         runs a scan and copies its bundles into a corpus; case_files.py chooses the files of each case
"""
