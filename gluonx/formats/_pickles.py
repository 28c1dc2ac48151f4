"""MXNet's pickles, read as data. Nothing that a file names is imported or called.

``pickle.Unpickler`` can be given an allow-list, but a few bytes still make it allocate gigabytes or hash without end.
So this follows the opcodes itself, as ``pickletools`` decodes them.
"""

from __future__ import annotations

import io
import pickletools
import warnings
from dataclasses import dataclass, field
from typing import Any

from .._errors import OperatorError
from ._arrays import find_array
from ._numpy import dtype_of
from ._reader import Reader

_MAX_STEPS, _MAX_DEPTH = 2**22, 32
_LITERALS = frozenset(
    """INT BININT BININT1 BININT2 LONG LONG1 FLOAT BINFLOAT STRING BINSTRING SHORT_BINSTRING UNICODE BINUNICODE
    SHORT_BINUNICODE BINUNICODE8 BINBYTES SHORT_BINBYTES BINBYTES8 BYTEARRAY8 NONE""".split()
)
_ARRAY_CLASSES = ("NDArray", "CSRNDArray", "RowSparseNDArray", "ndarray")
_OLD_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg", "numpy._core.multiarray": "numpy.core.multiarray"}


@dataclass(eq=False)
class Named:
    """A class or a function, by name only."""

    module: str
    name: str


@dataclass(eq=False)
class Record:
    """An object: its class, the arguments that it was made with, and its attributes or other state."""

    kind: Named
    arguments: tuple[Any, ...] = ()
    state: Any = field(default_factory=dict)


class _RefusedError(Exception):
    """A sound pickle that holds more than optimizers do."""


def is_pickle(start: bytes) -> bool:
    """Whether these first bytes open a pickle. Python 2's had no header, and start with a tuple or a dict."""
    return start.startswith((b"\x80", b"((", b"(d", b"(}", b"}q"))


def take_pickle(reader: Reader) -> Any:
    """The pickle that fills the rest of a reader's file.

    NDArrays come as ``np.ndarray``, NumPy's own values as numbers and lists, and other objects as ``Record``.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # of bad escapes in damaged text
            return _Resolver(reader).resolve(_interpret(_Bounded(reader)), 0)
    except OperatorError:
        raise
    except _RefusedError as error:
        raise reader.error(f"it is a pickle that {error}, unlike the states of MXNet. Nothing in it was run") from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise reader.error(f"it is a truncated or damaged pickle ({str(error)[:200]})") from None


class _Bounded:
    """A reader as the file that ``pickletools`` takes."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def read(self, size: int) -> bytes:
        return self._reader.take(size, "the pickle's next value")

    def readline(self) -> bytes:
        line = self._reader.file.readline(self._reader.left)
        self._reader.left -= len(line)
        return line


def _interpret(file: Any) -> Any:
    stack: list[Any] = []
    outer: list[list[Any]] = []  # the stacks that marks have set aside
    memo: dict[Any, Any] = {}
    for step, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        if step > _MAX_STEPS:
            raise _RefusedError(f"has over {_MAX_STEPS} steps")
        name, items = opcode.name, []
        if name in ("TUPLE", "LIST", "DICT", "APPENDS", "SETITEMS"):
            items, stack = stack, outer.pop()
        elif name != "MEMOIZE":
            items = [stack.pop() for _ in opcode.stack_before[name in ("APPEND", "SETITEM", "BUILD") :]][::-1]
        match name:
            case _ if name in _LITERALS:
                stack.append(argument)
            case "NEWTRUE" | "NEWFALSE":
                stack.append(name == "NEWTRUE")
            case "MARK":
                outer.append(stack)
                stack = []
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                memo[len(memo) if argument is None else _key(argument)] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "EMPTY_TUPLE" | "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(items))
            case "EMPTY_LIST" | "LIST":
                stack.append(items)
            case "APPEND" | "APPENDS":
                list.extend(stack[-1], items)
            case "EMPTY_DICT" | "DICT" | "SETITEM" | "SETITEMS":
                if name.endswith("DICT"):
                    stack.append({})
                dict.update(stack[-1], zip(map(_key, items[::2]), items[1::2], strict=True))
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(_named(*(items or str(argument).split(" ", 1))))
            case "NEWOBJ" | "REDUCE":
                stack.append(_object(items[0], items[1], is_call=name == "REDUCE"))
            case "BUILD" if isinstance(stack[-1], Record):
                stack[-1].state = items[0]
            case "STOP":
                return items[0]
            case "PROTO" | "FRAME":
                pass
            case _:
                raise _RefusedError(f"uses the instruction {name}")


def _key(key: Any) -> Any:
    # Tuples and long integers can be made to take any time to hash, or all to collide.
    if isinstance(key, str | None) or (isinstance(key, int) and abs(key) < 2**60):
        return key
    raise _RefusedError(f"has a key of type {type(key).__name__}")


def _named(module: Any, name: Any) -> Named:
    if not (isinstance(module, str) and isinstance(name, str)):
        raise TypeError("a class has no name")
    return Named(_OLD_MODULES.get(module, module), name)


def _is_array(kind: Named) -> bool:
    return kind.module.startswith("mxnet.") and kind.name in _ARRAY_CLASSES


def _object(kind: Any, arguments: Any, is_call: bool) -> Any:
    """What stands for ``kind(*arguments)``. This is the allow-list."""
    if not (isinstance(kind, Named) and isinstance(arguments, tuple)):
        raise TypeError("an object has no class")
    match f"{kind.module}.{kind.name}", arguments:
        case _, () if not is_call:
            return Record(kind)
        case "copyreg._reconstructor", (Named() as actual, Named("builtins", "object"), None):
            return Record(actual)
        case ("collections.OrderedDict", () | ([],)) | ("collections.defaultdict", () | (Named(),)):
            return {}
        case (
            "builtins.bytearray"
            | "_codecs.encode"
            | "numpy.dtype"
            | "numpy.core.multiarray.scalar"
            | "numpy.core.multiarray._reconstruct",
            _,
        ):
            return Record(kind, arguments)
        case _ if _is_array(kind):
            return Record(kind)
    raise _RefusedError(f"calls {kind.module[:100]}.{kind.name[:100]}")


class _Resolver:
    """Turns the graph that a pickle describes into a tree of bounded size, and decodes its arrays."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._steps, self._limit = 0, min(2**14 + 2 * reader.left, _MAX_STEPS)
        self._decoded: set[int] = set()

    def resolve(self, value: Any, depth: int) -> Any:
        self._count(1)
        if depth > _MAX_DEPTH:
            raise _RefusedError(f"contains itself, or is nested over {_MAX_DEPTH} deep")
        match value:
            case list() | tuple():
                return type(value)(self.resolve(item, depth + 1) for item in value)
            case dict():
                return {key: self.resolve(item, depth + 1) for key, item in value.items()}
            case Record(kind, state={"handle": handle}) if _is_array(kind):
                return find_array(self._part(handle), "array")()
            case Record(Named("numpy.core.multiarray", "scalar"), (dtype, content)):
                return self._numbers((), dtype, content)
            case Record(Named("numpy.core.multiarray"), state=(_, (int(size),), dtype, _, content)) if size >= 0:
                return self._numbers((size,), dtype, content)
            case Record(kind, state=dict(attributes)) if not _is_array(kind):
                # In MXNet 1.2, an optimizer took along its parameters, and they their Trainer.
                kept = {key: item for key, item in attributes.items() if key != "param_dict"}
                return Record(kind, (), self.resolve(kept, depth + 1))
            case Record(kind):
                return kind
        return value

    def _count(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self._limit:
            raise _RefusedError(f"expands to over {self._limit} values")

    def _part(self, source: Any) -> Reader:
        """A reader of a ``bytes`` or a ``bytearray``, which older protocols spell as one or two calls on text."""
        for _ in range(2):
            source = source.arguments[0] if isinstance(source, Record) else source
        content = source.encode("latin-1") if isinstance(source, str) else source
        if not isinstance(content, bytes | bytearray):
            raise TypeError("an array has no bytes")
        if id(source) in self._decoded:
            self._reader.allow_growth(len(content), "repeated arrays")
        self._decoded.add(id(source))
        return self._reader.part(io.BytesIO(content), len(content))

    def _numbers(self, shape: tuple[int, ...], dtype: Any, content: Any) -> Any:
        known = dtype_of("<" + dtype.arguments[0])
        if known is None:
            raise _RefusedError("holds NumPy values that are not numbers")
        self._count(sum(shape))
        return self._part(content).array(shape, known, "a NumPy value").tolist()
