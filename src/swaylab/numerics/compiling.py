"""Compiling numeric functions with Numba, once there is enough work to repay loading Numba.

Loading Numba and its compiled code takes a quarter of a second and 110 MB, and the first use after
an install takes several seconds more. So Python runs a kernel's own source while its arguments are
small, and the kernel is compiled when a call is large or when many small calls have added up.

A kernel must give the same bits in both ways, and `tests/numerics/test_compiling.py` checks that.
Use `math.exp` and `math.log`, and sum in a loop, because NumPy's own functions round differently.
"""

import math
import threading
import time
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
_SMALL = 2000  # the most work, in numbers handled, of a call that Python runs
_IMPORTING = threading.Lock()
_thread = threading.local()  # `in_python` is true while Python runs a kernel on this thread
_seconds_left = 0.2  # the processor time that Python may still spend in kernels


def _numbers_in(*values: object) -> float:
    """Return the usual measure of a call's work: the sizes of its arrays, plus its counts."""
    total = 0.0
    for value in values:
        if isinstance(value, np.ndarray):
            # Numba widens short floats before it adds them, and NumPy does not.
            total += math.inf if value.dtype.char in "ef" else value.size
        elif isinstance(value, tuple):
            total += _numbers_in(*value)
        elif isinstance(value, int | np.signedinteger):
            total += abs(int(value))
    return total


def never_small(*_: object) -> float:
    """Return the `work` of a kernel that is always compiled."""
    return math.inf


class _Kernel:
    """A _Kernel stands for a compiled function, both in Python and within other compiled code."""

    def __init__(
        self, function: Callable[..., Any], work: Callable[..., float], options: dict[str, Any]
    ) -> None:
        update_wrapper(self, function)
        self._function = function
        self._work = work
        self._options = options
        self._compiled: Any = None

    def _dispatcher(self) -> Any:
        if self._compiled is None:
            with _IMPORTING:
                import numba

                self._compiled = self._compiled or numba.njit(**self._options)(self._function)
        return self._compiled

    def __call__(self, *arguments: Any) -> Any:
        global _seconds_left
        if getattr(_thread, "in_python", False):
            return self._function(*arguments)
        if self._compiled or _seconds_left <= 0 or self._work(*arguments) > _SMALL:
            return self._dispatcher()(*arguments)
        began = time.thread_time()
        _thread.in_python = True
        try:
            with np.errstate(all="ignore"):  # compiled code overflows silently too
                return self._function(*arguments)
        finally:
            _thread.in_python = False
            _seconds_left -= time.thread_time() - began

    def __getattr__(self, name: str) -> Any:
        """Answer Numba's questions about a function that compiled code calls or inlines."""
        if name in ("_numba_type_", "targetoptions", "py_func"):
            return getattr(self._dispatcher(), name)
        raise AttributeError(name)

    def __reduce__(self) -> str:
        return self._function.__name__


def njit(
    work: Callable[..., float] = _numbers_in, **options: Any
) -> Callable[[Function], Function]:
    """Return a decorator like `numba.njit(**options)`, which compiles only when that pays.

    Args:
        work: Takes the kernel's arguments, and returns about how many numbers the call handles.
        options: Numba's options.
    """

    def defer(function: Function) -> Function:
        return cast(Function, _Kernel(function, work, options))

    return defer
