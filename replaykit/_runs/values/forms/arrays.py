"""Forms for numpy's arrays and scalars.

Their content is Python's own numbers, texts and lists, so that a criterion compares an `int64` as
the number that it is. A large array of numbers, such as an image, is stored as its bytes.
"""

from typing import Any

from replaykit._runs.values.forms.form import Form, Parts

_MOST_LISTED = 100_000


def _array_parts(array: Any) -> Parts:
    from numpy.lib.format import dtype_to_descr

    dtype = "T" if array.dtype.kind == "T" else dtype_to_descr(array.dtype)
    return _content(array), [dtype, list(array.shape)]


def _content(array: Any) -> Any:
    kind, width = array.dtype.kind, array.dtype.itemsize
    is_wider_than_python = (kind == "f" and width > 8) or (kind == "c" and width > 16)
    if is_wider_than_python or (kind in "biufcmM" and array.size > _MOST_LISTED):
        return array.tobytes()
    if kind == "f" and width < 8:
        # By way of its text, or the float32 49.9 would read as 49.900001525878906.
        return array.astype(str).astype(float).tolist()
    if kind == "M":
        return array.astype(str).tolist()
    if kind == "m":
        return array.astype("int64").tolist()
    if kind == "O":
        return array.ravel().tolist()
    return array.tolist()


def _array(_: type, content: Any, state: list[Any]) -> Any:
    import numpy
    from numpy.lib.format import descr_to_dtype

    dtype, shape = descr_to_dtype(state[0]), state[1]
    if isinstance(content, bytes) and dtype.kind in "biufcmM":
        return numpy.frombuffer(content, dtype).reshape(shape).copy()
    if dtype.kind == "O":
        return numpy.fromiter(content, dtype, len(content)).reshape(shape)
    if dtype.kind == "U":
        # A secret's placeholder may be longer than the text that it replaced.
        dtype = numpy.promote_types(dtype, numpy.array(content, str).dtype)
    return numpy.array(content, dtype).reshape(shape)


def _scalar_parts(scalar: Any) -> Parts:
    import numpy

    return _array_parts(numpy.asarray(scalar))


FORMS = {
    "numpy.ndarray": Form(_array_parts, _array),
    "numpy.generic": Form(_scalar_parts, lambda *given: _array(*given)[()], covers_subclasses=True),
}
