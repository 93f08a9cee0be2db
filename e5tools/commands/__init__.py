"""One folder for each feature, or one module for a small one.

In most folders, `__init__.py` has the public function and `command.py` the click command. A large result has its
types in `result.py`, and its text for a terminal in `text.py`. `console.py` has what all commands share.
"""
