"""Forms for pandas: frames, series, their indexes and their scalars.

A frame's content is its columns by name, and a series' is its values. Where the rows have labels
of their own, those are content too, under `index`, beside the rest under `values`.
"""

import datetime as dt
from typing import Any

from replaykit._runs.values.forms.form import Form, Parts, Unstorable


def _values(column: Any) -> Any:
    """Those of a series or an index: a numpy array, or else one of pandas' own."""
    import numpy

    return column.to_numpy() if isinstance(column.dtype, numpy.dtype) else column.array


def _labelled(table: Any, values: Any, state: dict[str, Any]) -> Parts:
    import pandas

    state["attrs"] = table.attrs
    index = table.index
    if isinstance(index, pandas.RangeIndex) and index.identical(pandas.RangeIndex(len(index))):
        return values, state | {"rows": len(index)}
    return {"index": index, "values": values}, state


def _unlabelled(content: Any, state: dict[str, Any]) -> tuple[Any, Any]:
    import pandas

    if "rows" in state:
        return pandas.RangeIndex(state["rows"]), content
    return content["index"], content["values"]


def _series_parts(series: Any) -> Parts:
    return _labelled(series, _values(series), {"name": series.name})


def _series(cls: Any, content: Any, state: dict[str, Any]) -> Any:
    index, values = _unlabelled(content, state)
    series = cls(values, index=index, dtype=values.dtype, name=state["name"])
    series.attrs = state["attrs"]
    return series


def _frame_parts(frame: Any) -> Parts:
    columns = [_values(column) for _, column in frame.items()]
    names = frame.columns if frame.columns.is_unique else range(len(columns))
    return _labelled(frame, dict(zip(names, columns, strict=True)), {"columns": frame.columns})


def _frame(cls: Any, content: Any, state: dict[str, Any]) -> Any:
    import pandas

    index, by_name = _unlabelled(content, state)
    columns = [pandas.Series(values, dtype=values.dtype) for values in by_name.values()]
    frame = cls(dict(enumerate(columns)), index=pandas.RangeIndex(len(index)))
    frame.index, frame.columns, frame.attrs = index, state["columns"], state["attrs"]
    return frame


def _index_parts(index: Any) -> Parts:
    return _values(index), {"name": index.name, "freq": getattr(index, "freqstr", None)}


def _index(cls: Any, values: Any, state: dict[str, Any]) -> Any:
    import pandas

    index = pandas.Index(values, dtype=values.dtype, name=state["name"], tupleize_cols=False)
    has_own_frequency = state["freq"] and cls is not pandas.PeriodIndex
    return cls(index, freq=state["freq"]) if has_own_frequency else index


def _range_parts(index: Any) -> Parts:
    return range(index.start, index.stop, index.step), index.name


def _multi_parts(index: Any) -> Parts:
    return [index.get_level_values(level) for level in range(index.nlevels)], None


def _extension_parts(array: Any) -> Parts:
    import pandas

    if pandas.api.types.pandas_dtype(str(array.dtype)) != array.dtype:
        raise Unstorable("its dtype cannot be made from its name")
    return array.tolist(), str(array.dtype)


def _extension(_: type, items: list[Any], dtype: str) -> Any:
    import pandas

    return pandas.array(items, dtype=dtype)


def _categorical_parts(array: Any) -> Parts:
    return array.tolist(), {"categories": array.categories, "ordered": array.ordered}


def _timestamp_parts(moment: Any) -> Parts:
    zone = None
    if moment.tzinfo is not None and not isinstance(moment.tzinfo, dt.timezone):
        zone = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    return moment.isoformat(), [zone, moment.unit]


def _timestamp(cls: Any, text: str, state: list[Any]) -> Any:
    zone, unit = state
    moment = cls(text).as_unit(unit)
    return moment.tz_convert(zone) if zone else moment


def _missing(name: str) -> Form:
    def constant(*_: Any) -> Any:
        import pandas

        return getattr(pandas, name)

    return Form(lambda _: (None, None), constant)


FORMS = {
    "pandas.DataFrame": Form(_frame_parts, _frame),
    "pandas.Series": Form(_series_parts, _series),
    "pandas.Index": Form(_index_parts, _index, covers_subclasses=True),
    "pandas.RangeIndex": Form(_range_parts, lambda cls, rows, name: cls.from_range(rows, name)),
    "pandas.MultiIndex": Form(_multi_parts, lambda cls, levels, _: cls.from_arrays(levels)),
    "pandas.ExtensionArray": Form(_extension_parts, _extension, covers_subclasses=True),
    "pandas.Categorical": Form(_categorical_parts, lambda cls, items, state: cls(items, **state)),
    "pandas.Timestamp": Form(_timestamp_parts, _timestamp),
    "pandas.Timedelta": Form(
        lambda span: (span.total_seconds(), span.to_timedelta64()), lambda cls, _, exact: cls(exact)
    ),
    "pandas.Period": Form(
        lambda period: (str(period), [period.ordinal, period.freqstr]),
        lambda cls, _, state: cls(ordinal=state[0], freq=state[1]),
    ),
    "pandas.Interval": Form(
        lambda interval: ([interval.left, interval.right], interval.closed),
        lambda cls, ends, closed: cls(*ends, closed=closed),
    ),
    "pandas.NAType": _missing("NA"),
    "pandas.NaTType": _missing("NaT"),
}
