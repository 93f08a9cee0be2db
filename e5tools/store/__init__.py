"""Files, bundles and corpora on disk.

loading.py   `Store`: what one command has opened      file.py, kinds/   a `File`, and a subclass for each kind
folder.py    one walk of a folder                      companions.py, sources.py   the files that go with a program
"""
