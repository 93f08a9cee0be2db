"""Finds the models under a path.

store.py      opens each file and folder of a command once, and unpacks archives (with archives.py)
folder.py     walks a folder
model.py      groups its files into models, each in all the forms found together
sources.py    finds the source of a compiled program
corpus.py     reads and writes `corpus.json`
redaction.py  keeps user names out of the files of a corpus
"""
