"""Names for C types, as a type checker should see them.

In a compiled module the build turns each into the C type in its comment, and `float` is a double.
A field that is `Annotated[Pointer, 16]` is 16 doubles inside its object, with no bounds check.
"""

from typing import Any, Protocol, TypeAlias

Index: TypeAlias = int  # Py_ssize_t
Bits: TypeAlias = int  # unsigned long long
Flag: TypeAlias = bool  # bint
Single: TypeAlias = float  # float


class _Buffer(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def base(self) -> Any: ...  # the array that it was taken from
    def __array__(self) -> Any: ...
    def __setitem__(self, index: Any, value: Any, /) -> None: ...


class Vector(_Buffer, Protocol):  # double[::1], bounds-checked
    def __getitem__(self, index: int, /) -> float: ...


Input: TypeAlias = Vector  # const double[::1], which takes read-only arrays


class IntVector(_Buffer, Protocol):  # int[::1], bounds-checked
    def __getitem__(self, index: int, /) -> int: ...


class Matrix(_Buffer, Protocol):  # double[:, ::1], bounds-checked
    def __getitem__(self, index: tuple[int, int], /) -> float: ...


class Pointer(Protocol):  # double*: check its extent when taking it, and run no Python meanwhile
    def __getitem__(self, index: int, /) -> float: ...
    def __setitem__(self, index: int, value: float, /) -> None: ...
    def __add__(self, offset: int, /) -> "Pointer": ...


SingleMatrix: TypeAlias = Matrix  # float[:, ::1], bounds-checked
SinglePointer: TypeAlias = Pointer  # float*
