"""Sends Objective-C messages, and converts Foundation's objects. It works on Apple's runtime and on GCC's."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_char_p, c_int, c_long, c_uint, c_ulong, c_void_p, pointer
from functools import partial
from typing import Any

from e5tools.apple.worker import Libraries, Refusal, Report, text

NEVER_FREED: list[object] = []
"""The callbacks that were given to a library. Another thread may call one at any time."""

_MAX_DEPTH = 16
_IS_GLOBAL, _HAS_SIGNATURE = 1 << 28, 1 << 30


class _BlockDescriptor(ctypes.Structure):
    _fields_ = (("reserved", c_ulong), ("size", c_ulong), ("signature", c_char_p))


class _Block(ctypes.Structure):
    """A block, as Clang's Block ABI lays it out."""

    _fields_ = (
        ("isa", c_void_p), ("flags", c_int), ("reserved", c_int),
        ("invoke", c_void_p), ("descriptor", POINTER(_BlockDescriptor)),
    )  # fmt: skip


def symbols(report: Report, libraries: Sequence[str], names: Sequence[str]) -> None:
    """Report which of these C symbols and methods are `missing`."""
    loaded = Libraries(libraries, report)
    report(missing=[name for name in names if not loaded.has(name)])


class Runtime(Libraries):
    """An object is a `c_void_p`, which is false for nil. The process is short-lived, so only `pool` releases any."""

    def __init__(self, paths: Sequence[str], report: Report) -> None:
        super().__init__(paths, report)
        self.make("NSAutoreleasePool", "new")

    @contextmanager
    def pool(self) -> Iterator[None]:
        """Release the objects that were autoreleased inside the `with` block, if it succeeds."""
        pool = self.send(self.find_class("NSAutoreleasePool"), "new")
        yield
        self.send(pool, "drain", result=None)

    def block(self, handler: Callable[..., None], signature: bytes, *types: Any) -> c_void_p:
        """A block that calls `handler` with arguments of these types. It is global, so a copy of it is itself."""
        invoke = CFUNCTYPE(None, c_void_p, *types)(lambda _, *arguments: handler(*arguments))
        descriptor = _BlockDescriptor(0, ctypes.sizeof(_Block), signature)
        isa = ctypes.addressof(self.variable("_NSConcreteGlobalBlock"))
        block = _Block(isa, _IS_GLOBAL | _HAS_SIGNATURE, 0, ctypes.cast(invoke, c_void_p), pointer(descriptor))
        NEVER_FREED.extend((invoke, descriptor, block))
        return c_void_p(ctypes.addressof(block))

    def classes_beside(self, name: str) -> list[str]:
        """The names of all classes in the library that defines this class, if the runtime can tell."""
        if not (found := self.find_class(name)) or not self.has("class_getImageName"):
            return []
        image, number = self.c_function("class_getImageName", c_char_p, c_void_p)(found), c_uint()
        copy = self.c_function("objc_copyClassNamesForImage", POINTER(c_char_p), c_char_p, POINTER(c_uint))
        names = copy(image, byref(number)) if image else []
        return sorted(text(names[index]) for index in range(number.value))

    def message(
        self, receiver: c_void_p | str, selector: str, *arguments: Any, result: Any = c_void_p
    ) -> Callable[[], Any]:
        """A function that sends this message. `receiver` may be a class's name. Each argument is a ctypes value."""
        if isinstance(receiver, str):
            self.report(call=f"+[{receiver} {selector}]")
            receiver = self.find_class(receiver)
        name, types = self.selector(selector), (c_void_p, c_void_p, *map(type, arguments))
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
        """Like `message`, for a method that ends in `error:` and fails with NO or nil, which raises a `Refusal`.

        Without an `instance`, the message goes to the class `owner`.
        """
        call, error = f"{'+' if instance is None else '-'}[{owner} {selector}]", c_void_p()
        self.report(call=call)
        send = self.message(
            owner if instance is None else instance, selector, *arguments, pointer(error), result=result
        )

        def checked() -> Any:
            if not (value := send()):
                raise Refusal(f"{call} failed" + (f": {self.describe(error)}" if error else ", and gave no reason"))
            return c_void_p(value) if result is c_void_p else value

        return checked

    def object(self, value: Any) -> c_void_p:
        """Turn text, bytes, an integer, a list or a dictionary into Foundation's object. An object stays as it is."""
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
        """Turn an object into a dictionary, a list or an integer. Any other object becomes its description."""

        def is_a(name: str) -> bool:
            return depth < _MAX_DEPTH and self.send(item, "isKindOfClass:", self.find_class(name), result=c_bool)

        if is_a("NSDictionary"):
            return {key: self.plain(value, depth + 1) for key, value in self.items(item).items()}
        if is_a("NSArray"):
            return [self.plain(member, depth + 1) for member in self.members(item)]
        described = self.describe(item)
        return int(described) if is_a("NSNumber") and re.fullmatch(r"-?[0-9]{1,18}", described) else described

    def items(self, dictionary: c_void_p) -> dict[str, c_void_p]:
        keys = self.members(self.send(dictionary, "allKeys"))
        return {self.describe(key): self.send(dictionary, "objectForKey:", key) for key in keys}

    def members(self, array: c_void_p) -> list[c_void_p]:
        indexes = range(self.send(array, "count", result=c_ulong))
        return [self.send(array, "objectAtIndex:", c_ulong(index)) for index in indexes]
