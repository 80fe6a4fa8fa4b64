"""Bounds-checked access to flatbuffer tables, by field id.

The generated accessors check nothing and cost several times as much per field.
"""

import struct
from typing import Any

import numpy as np

from tercel.common.errors import ModelError
from tercel.common.types import Array

_UINT32 = struct.Struct("<I").unpack_from
_INT32 = struct.Struct("<i").unpack_from
_UINT16 = struct.Struct("<H").unpack_from
_MAX_FIELDS = 16
_TABLE_COST = 16


class DamagedError(ModelError):
    """The file contradicts its format or itself. The message is a clause that says how."""


class Flatbuffer:
    """The bytes, and an allowance for decoding them.

    Offsets may point at one object many times, so a small file could describe an endless model.
    """

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.decoded: dict[object, dict[str, Any]] = {}  # tables of scalars, which often repeat
        self._allowance = 16 * len(content) + (1 << 20)

    def root(self) -> "Table":
        return Table(self, _UINT32(self.span(0, 4))[0])

    def span(self, start: int, size: int) -> memoryview:
        if start + size > len(self.content):
            raise DamagedError("it points past its own end")
        return memoryview(self.content)[start : start + size]

    def spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise DamagedError("it describes far more than it holds")


class Table:
    """Reads raise `DamagedError` or `struct.error` where the file is too short for them."""

    __slots__ = ("_offsets", "file", "position")

    def __init__(self, file: Flatbuffer, position: int) -> None:
        content = file.content
        vtable = position - _INT32(content, position)[0]
        if vtable < 0:
            raise DamagedError("it points before its own start")
        count = min(max(_UINT16(content, vtable)[0] // 2 - 2, 0), _MAX_FIELDS)
        self._offsets = struct.unpack_from(f"<{count}H", content, vtable + 4) + (0,) * _MAX_FIELDS
        self.file = file
        self.position = position

    def scalar(self, field: int, code: str) -> Any:
        """The value of a field whose default is 0. `code` is a `struct` format character."""
        offset = self._offsets[field]
        if not offset:
            return 0
        return struct.unpack_from("<" + code, self.file.content, self.position + offset)[0]

    def scalars(self) -> tuple[tuple[int, ...], bytes]:
        """A key that two tables share only if their scalars of up to 32 bits are the same."""
        start, size = self.position + 4, max(self._offsets)  # past the distance to the vtable
        self.file.spend(size)
        return self._offsets, self.file.content[start : start + size]

    def table(self, field: int) -> "Table | None":
        target = self._follow(field)
        return Table(self.file, target) if target else None

    def tables(self, field: int) -> list["Table"]:
        start, count = self._vector(field, 4)
        self.file.spend(count * _TABLE_COST)
        offsets = struct.unpack_from(f"<{count}I", self.file.content, start)
        return [Table(self.file, start + 4 * i + offset) for i, offset in enumerate(offsets)]

    def integers(self, field: int) -> tuple[int, ...]:
        start, count = self._vector(field, 4)
        self.file.spend(4 * count)
        return struct.unpack_from(f"<{count}i", self.file.content, start)

    def array(self, field: int, dtype: type[np.generic]) -> Array:
        """A vector as a read-only view, which may be unaligned."""
        itemsize = np.dtype(dtype).itemsize
        start, count = self._vector(field, itemsize)
        self.file.spend(count * itemsize)
        return np.frombuffer(self.file.content, dtype, count, start)

    def view(self, field: int) -> memoryview:
        return self.file.span(*self._vector(field, 1))

    def text(self, field: int) -> str:
        start, count = self._vector(field, 1)
        self.file.spend(count)
        return self.file.content[start : start + count].decode(errors="replace")

    def _follow(self, field: int) -> int:
        offset = self._offsets[field]
        if not offset:
            return 0
        position = self.position + offset
        return int(position + _UINT32(self.file.content, position)[0])

    def _vector(self, field: int, itemsize: int) -> tuple[int, int]:
        """Where the elements start, and their number."""
        target = self._follow(field)
        if not target:
            return 0, 0
        count = _UINT32(self.file.content, target)[0]
        if target + 4 + count * itemsize > len(self.file.content):
            raise DamagedError("it points past its own end")
        return target + 4, count
