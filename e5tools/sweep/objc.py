"""As much of the Objective-C runtime and Foundation as ane.py needs, for the child process."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_uint, c_ulong, c_void_p
from typing import Any

from e5tools.sweep.native import Refusal, Report, function, load, text

_MAX_DEPTH = 16


class Runtime:
    """Objects are `c_void_p`, which is false for nil. None is released: the process is short-lived."""

    def __init__(self, libraries: Sequence[str], report: Report) -> None:
        self._libraries = [load(path, report) for path in libraries]
        self._report = report

    def c_function(self, name: str, result: Any, *arguments: Any) -> Any:
        library = next((item for item in self._libraries if hasattr(item, name)), self._libraries[0])
        return function(library, name, result, *arguments)

    def find_class(self, name: str) -> c_void_p:
        return c_void_p(self.c_function("objc_getClass", c_void_p, c_char_p)(name.encode()))

    def _selector(self, name: str) -> c_void_p:
        return c_void_p(self.c_function("sel_registerName", c_void_p, c_char_p)(name.encode()))

    def has_method(self, owner: str, method: str) -> bool:
        """`method` is a selector after `+` or `-`."""
        getter = "class_getClassMethod" if method[0] == "+" else "class_getInstanceMethod"
        find, found = self.c_function(getter, c_void_p, c_void_p, c_void_p), self.find_class(owner)
        return bool(found and find(found, self._selector(method[1:])))

    def classes_beside(self, name: str) -> list[str]:
        """All classes of the library that defines this one."""
        if not (found := self.find_class(name)):
            return []
        image, number = self.c_function("class_getImageName", c_char_p, c_void_p)(found), c_uint()
        copy = self.c_function("objc_copyClassNamesForImage", POINTER(c_char_p), c_char_p, POINTER(c_uint))
        names = copy(image, byref(number)) if image else []
        return sorted(text(names[index]) for index in range(number.value))

    def send(self, receiver: c_void_p | str, selector: str, *arguments: Any, result: Any = c_void_p) -> Any:
        """`receiver` may be the name of a class. Each argument is a ctypes value.

        On arm64 `objc_msgSend` must be called with the method's own signature, not as a variadic function.
        """
        if isinstance(receiver, str):
            self._report(call=f"+[{receiver} {selector}]")
            receiver = self.find_class(receiver)
        method = self.c_function("objc_msgSend", result, c_void_p, c_void_p, *map(type, arguments))
        value = method(receiver, self._selector(selector), *arguments)
        return c_void_p(value) if result is c_void_p else value

    def make(self, owner: str, selector: str, *arguments: Any) -> c_void_p:
        made: c_void_p = self.send(owner, selector, *arguments)
        if not made:
            raise Refusal(f"+[{owner} {selector}] returned nil")
        return made

    def data(self, content: bytes) -> c_void_p:
        return self.make("NSData", "dataWithBytes:length:", c_char_p(content), c_ulong(len(content)))

    def dictionary(self, items: Mapping[str, c_void_p]) -> c_void_p:
        made = self.make("NSMutableDictionary", "dictionary")
        for key, value in items.items():
            name = self.make("NSString", "stringWithUTF8String:", c_char_p(key.encode()))
            self.send(made, "setObject:forKey:", value, name, result=None)
        return made

    def describe(self, item: c_void_p) -> str:
        return text(self.send(self.send(item, "description"), "UTF8String", result=c_char_p))

    def plain(self, item: c_void_p, depth: int = 0) -> Any:
        """Dictionaries and arrays as Python's, and all else as a whole number or as its description."""

        def is_a(name: str) -> bool:
            return depth < _MAX_DEPTH and self.send(item, "isKindOfClass:", self.find_class(name), result=c_bool)

        if is_a("NSDictionary"):
            keys = self._members(self.send(item, "allKeys"))
            return {self.describe(key): self.plain(self.send(item, "objectForKey:", key), depth + 1) for key in keys}
        if is_a("NSArray"):
            return [self.plain(member, depth + 1) for member in self._members(item)]
        described = self.describe(item)
        return int(described) if is_a("NSNumber") and re.fullmatch(r"-?[0-9]{1,18}", described) else described

    def _members(self, array: c_void_p) -> list[c_void_p]:
        indexes = range(self.send(array, "count", result=c_ulong))
        return [self.send(array, "objectAtIndex:", c_ulong(index)) for index in indexes]
