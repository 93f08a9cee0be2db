"""One folder for each feature, or one module for a small one.

In a folder, `__init__.py` has the public function, and `command.py` has the click command and its text.
`console.py` has what all commands share.
"""
