"""Makes values fit for JSON as both SDKs parse it, without importing the libraries that they come from."""

import datetime
import math
import sys
from collections.abc import Callable
from typing import Any

# Python's own parser refuses integers of over 4,300 digits.
INTEGER_BITS_MAX = 14000
DEPTH_MAX = 100


def _refuse(value: object) -> object:
    raise TypeError(f"JSON cannot hold this {type(value).__name__}")


def plain(value: Any, otherwise: Callable[[object], object] = _refuse, depth: int = 0) -> object:
    """NaN and its kin become None, and times ISO 8601. `otherwise` gets what has no form in JSON."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, int) and value.bit_length() <= INTEGER_BITS_MAX:
        return value
    if depth > DEPTH_MAX:
        raise ValueError("the value is nested too deeply, or holds itself")
    depth += 1
    if isinstance(value, list | tuple):
        return [plain(item, otherwise, depth) for item in value]
    if isinstance(value, dict):
        result = {_key(key): plain(item, otherwise, depth) for key, item in value.items()}
        if len(result) < len(value):
            raise ValueError("two keys are the same as text")
        return result

    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if pandas and (value is pandas.NaT or value is pandas.NA):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if numpy and isinstance(value, numpy.datetime64):
        return None if numpy.isnat(value) else str(value)
    if numpy and isinstance(value, numpy.floating):
        return plain(float(value))
    if numpy and isinstance(value, numpy.ndarray) and value.dtype.kind == "M" and value.ndim:
        return plain(list(value), otherwise, depth)
    if numpy and isinstance(value, numpy.ndarray | numpy.number | numpy.bool_):
        item = value.tolist()
        if not isinstance(item, numpy.generic):
            return plain(item, otherwise, depth)
    return otherwise(value)


def _key(key: object) -> str:
    if isinstance(key, str):
        return key
    return key.isoformat() if isinstance(key, datetime.date) else str(key)
