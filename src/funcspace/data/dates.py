"""Dates and times, as days since 1970 in UTC."""

import datetime
import math

import numpy as np

ISO = "ISO 8601"
# The length in days of each cycle that a date's features can follow.
CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}
_DAYS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y-%m",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d/%m/%y",
    "%m/%d/%y",
]
_DAYS += ["%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y"]
_DAYS += ["%d %b %Y", "%d %B %Y", "%b %Y", "%B %Y", "%b %d, %Y", "%B %d, %Y"]
_TIMES = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S UTC", "%I:%M %p", "%I:%M:%S %p"]
FORMATS = [ISO, *_DAYS, *(f"{day} {time}" for day in _DAYS for time in _TIMES), *_TIMES]
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def day(cell: str, form: str) -> float:
    """Return a cell's date in a format of `strptime`, or NaN if it is not one."""
    parse = datetime.datetime
    try:
        moment = parse.fromisoformat(cell) if form == ISO else parse.strptime(cell, form)
    except ValueError:
        return math.nan
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH).total_seconds() / 86400


def days(cells: list[str], form: str) -> np.ndarray:
    """Return `day` of each cell."""
    distinct = {cell: day(cell, form) for cell in set(cells)}
    return np.fromiter(map(distinct.__getitem__, cells), float, len(cells))


def typed_days(values: np.ndarray) -> np.ndarray:
    return (values.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s") / 86400


def phase(values: np.ndarray, cycle: str) -> np.ndarray:
    """Return the angle of each date within a cycle."""
    return 2 * np.pi * (values % CYCLES[cycle]) / CYCLES[cycle]
