"""From whatever holds a tensor to a NumPy array, with no copy where one can be avoided."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wherry import _native
from wherry._errors import Error, InputError

Array: TypeAlias = NDArray[Any]

FLOATS = {"float16", "bfloat16", "float32", "float64"}
TYPES = FLOATS | {"bool"} | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


def dtype_named(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise Error("NumPy alone has no bfloat16", "pip install ml_dtypes") from None
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_plain_python(value: object) -> bool:
    """Numbers and lists of them have no element type of their own."""
    return isinstance(value, bool | int | float | list | tuple) and not isinstance(
        value, np.generic
    )


def as_array(value: Any, subject: str) -> Array:
    """A view of `value`, of a type that Wherry has. `subject` is for errors: "input 'x'"."""
    if getattr(value, "requires_grad", False):
        value = value.detach()
    try:
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            array: Array = np.asarray(None if isinstance(value, Mapping) else value)
        elif (bits := _native.bfloat16_bits(value)) is not None:
            array = np.asarray(bits).view(dtype_named("bfloat16"))
        else:
            array = np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as problem:
        raise InputError(
            f"{subject} cannot be read as an array: {problem}",
            "give a rectangular array in this machine's own memory, as `tensor.cpu()` is",
        ) from problem
    if array.dtype.name not in TYPES:
        holds = array.dtype.name if isinstance(value, np.ndarray) else type(value).__name__
        raise InputError(
            f"{subject} must be an array of real numbers, not {holds}",
            "give a NumPy array, or anything that has __dlpack__",
        )
    return array


def dense(array: Array, dtype: np.dtype[Any] | None = None) -> Array:
    """Row-major, aligned and in this machine's byte order."""
    wanted = dtype_named(array.dtype.name) if dtype is None else dtype
    return np.require(array, wanted, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def conform(value: object, dtype: np.dtype[Any], subject: str) -> Array:
    """Floats convert to another float type, and Python's numbers to any type that holds them."""
    array = as_array(value, subject)
    given, wanted = array.dtype.name, dtype.name
    if given == wanted or (wanted in FLOATS and (given in FLOATS or is_plain_python(value))):
        return dense(array, dtype)
    if is_plain_python(value) and (given not in FLOATS or array.size == 0):
        converted = dense(array, dtype)
        if np.array_equal(converted, array):
            return converted
        raise InputError(f"{subject} is {wanted}, which cannot hold all of these numbers")
    raise InputError(
        f"{subject} must be {wanted}, not {given}",
        f"scale it as the model expects, and convert it with .astype('{wanted}')",
    )


def conform_to(tensor: Any, value: object) -> Array:
    """What may be written into a tensor that is held on a device."""
    array = conform(value, tensor.dtype, "the value")
    if array.shape != tensor.shape:
        raise InputError(f"cannot write an array of {list(array.shape)} into {tensor}")
    return array


def tensor_type(
    dtype: DTypeLike, shape: int | Sequence[int]
) -> tuple[np.dtype[Any], tuple[int, ...]]:
    name, sizes = np.dtype(dtype).name, tuple(map(int, np.atleast_1d(shape)))
    if name not in TYPES or min(sizes, default=0) < 0:
        raise InputError(f"there can be no tensor of {name} {list(sizes)}")
    return dtype_named(name), sizes
