"""As much of the Objective-C runtime and Foundation as the jobs need. It works on Apple's runtime and on GCC's."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_char_p, c_long, c_uint, c_ulong, c_void_p, pointer
from functools import partial
from typing import Any

from e5tools.apple.worker.native import Refusal, Report, function, load, text

_MAX_DEPTH = 16


class Runtime:
    """Objects are `c_void_p`, which is false for nil. Only `pool` releases any: the process is short-lived."""

    def __init__(self, libraries: Sequence[str], report: Report) -> None:
        self._libraries = [load(path, report) for path in libraries]
        self._report = report
        self.make("NSAutoreleasePool", "new")

    @contextmanager
    def pool(self) -> Iterator[None]:
        """Release what a block that succeeds has autoreleased. It leaves the reported call as it is."""
        pool = self.send(self.find_class("NSAutoreleasePool"), "new")
        yield
        self.send(pool, "drain", result=None)

    def has(self, symbol: str) -> bool:
        return any(hasattr(library, symbol) for library in self._libraries)

    def c_function(self, name: str, result: Any, *arguments: Any) -> Any:
        library = next((item for item in self._libraries if hasattr(item, name)), self._libraries[0])
        return function(library, name, result, *arguments)

    def variable(self, name: str) -> c_void_p:
        """A pointer that a library exports."""
        for library in self._libraries:
            if hasattr(library, name):
                return c_void_p.in_dll(library, name)
        raise Refusal(f"the library has no symbol {name}")

    def find_class(self, name: str) -> c_void_p:
        return c_void_p(self.c_function("objc_getClass", c_void_p, c_char_p)(name.encode()))

    def _selector(self, name: str) -> c_void_p:
        return c_void_p(self.c_function("sel_registerName", c_void_p, c_char_p)(name.encode()))

    def method(self, owner: str, method: str) -> c_void_p:
        """`method` is a selector after `+` or `-`."""
        getter = "class_getClassMethod" if method[0] == "+" else "class_getInstanceMethod"
        find, found = self.c_function(getter, c_void_p, c_void_p, c_void_p), self.find_class(owner)
        return c_void_p(find(found, self._selector(method[1:])) if found else None)

    def lacks(self, *names: str) -> list[str]:
        """Those that do not exist, of C symbols and of methods written as `-[Class selector]`."""

        def exists(name: str) -> bool:
            owner, _, selector = name[2:-1].partition(" ")
            return bool(self.method(owner, name[0] + selector)) if selector else self.has(name)

        return [name for name in names if not exists(name)]

    def classes_beside(self, name: str) -> list[str]:
        """All classes of the library that defines this one, where the runtime can tell."""
        if not (found := self.find_class(name)) or not self.has("class_getImageName"):
            return []
        image, number = self.c_function("class_getImageName", c_char_p, c_void_p)(found), c_uint()
        copy = self.c_function("objc_copyClassNamesForImage", POINTER(c_char_p), c_char_p, POINTER(c_uint))
        names = copy(image, byref(number)) if image else []
        return sorted(text(names[index]) for index in range(number.value))

    def message(
        self, receiver: c_void_p | str, selector: str, *arguments: Any, result: Any = c_void_p
    ) -> Callable[[], Any]:
        """A function that sends it. `receiver` may be the name of a class, and each argument is a ctypes value."""
        if isinstance(receiver, str):
            self._report(call=f"+[{receiver} {selector}]")
            receiver = self.find_class(receiver)
        name, types = self._selector(selector), (c_void_p, c_void_p, *map(type, arguments))
        if self.has("objc_msgSend"):
            # On arm64 it must be called with the method's own signature, not as a variadic function.
            method = self.c_function("objc_msgSend", result, *types)
        else:
            address = self.c_function("objc_msg_lookup", c_void_p, c_void_p, c_void_p)(receiver, name)
            method = CFUNCTYPE(result, *types)(address)
        return partial(method, receiver, name, *arguments)

    def send(self, receiver: c_void_p | str, selector: str, *arguments: Any, result: Any = c_void_p) -> Any:
        if not receiver:
            return result and (c_void_p() if result is c_void_p else result().value)
        value = self.message(receiver, selector, *arguments, result=result)()
        return c_void_p(value) if result is c_void_p else value

    def make(self, owner: str, selector: str, *arguments: Any) -> c_void_p:
        made: c_void_p = self.send(owner, selector, *arguments)
        if not made:
            raise Refusal(f"+[{owner} {selector}] returned nil")
        return made

    def fallible(
        self, owner: str, instance: c_void_p | None, selector: str, *arguments: Any, result: Any = c_bool
    ) -> Callable[[], Any]:
        """As `message`, for a method that ends in `error:` and fails with NO or nil. No `instance`: the class's."""
        call, error = f"{'+' if instance is None else '-'}[{owner} {selector}]", c_void_p()
        self._report(call=call)
        send = self.message(
            owner if instance is None else instance, selector, *arguments, pointer(error), result=result
        )

        def checked() -> Any:
            if not (value := send()):
                raise Refusal(f"{call} failed" + (f": {self.describe(error)}" if error else ", and gave no reason"))
            return c_void_p(value) if result is c_void_p else value

        return checked

    def object(self, value: Any) -> c_void_p:
        """Foundation's form of text, bytes, a whole number, a list or a dictionary. An object stays as it is."""
        if isinstance(value, c_void_p):
            return value
        if isinstance(value, str):
            return self.make("NSString", "stringWithUTF8String:", c_char_p(os.fsencode(value)))
        if isinstance(value, bytes):
            return self.make("NSData", "dataWithBytes:length:", c_char_p(value), c_ulong(len(value)))
        if isinstance(value, int):
            return self.make("NSNumber", "numberWithInteger:", c_long(value))
        if isinstance(value, Mapping):
            made = self.make("NSMutableDictionary", "dictionary")
            for key, item in value.items():
                self.send(made, "setObject:forKey:", self.object(item), self.object(key), result=None)
            return made
        made = self.make("NSMutableArray", "array")
        for item in value:
            self.send(made, "addObject:", self.object(item), result=None)
        return made

    def url(self, path: str) -> c_void_p:
        return self.make("NSURL", "fileURLWithPath:", self.object(path))

    def describe(self, item: c_void_p) -> str:
        return text(self.send(self.send(item, "description"), "UTF8String", result=c_char_p))

    def plain(self, item: c_void_p, depth: int = 0) -> Any:
        """Dictionaries and arrays as Python's, and all else as a whole number or as its description."""

        def is_a(name: str) -> bool:
            return depth < _MAX_DEPTH and self.send(item, "isKindOfClass:", self.find_class(name), result=c_bool)

        if is_a("NSDictionary"):
            return {key: self.plain(value, depth + 1) for key, value in self.items(item).items()}
        if is_a("NSArray"):
            return [self.plain(member, depth + 1) for member in self._members(item)]
        described = self.describe(item)
        return int(described) if is_a("NSNumber") and re.fullmatch(r"-?[0-9]{1,18}", described) else described

    def items(self, dictionary: c_void_p) -> dict[str, c_void_p]:
        keys = self._members(self.send(dictionary, "allKeys"))
        return {self.describe(key): self.send(dictionary, "objectForKey:", key) for key in keys}

    def _members(self, array: c_void_p) -> list[c_void_p]:
        indexes = range(self.send(array, "count", result=c_ulong))
        return [self.send(array, "objectAtIndex:", c_ulong(index)) for index in indexes]
