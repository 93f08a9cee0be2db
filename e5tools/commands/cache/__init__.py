"""`cache scan` and `cache pull`, which read the compiler's caches and never change them.

A scan finds the entries (`search.py`), reads each one (`entry.py`, `bundle.py`), and then compares them (`waste.py`,
`recompiles.py`). A pull runs a scan and copies the bundles that it found into a corpus.
"""
