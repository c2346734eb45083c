"""What a caller asks of a log, the reader's limits, and its error."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict
from zoneinfo import ZoneInfo

MAX_LINE_LENGTH = 1_000_000
MAX_COLUMNS = 10_000
MAX_KEYS = 100_000
SAMPLE_ROWS = 2000
TIME_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}


class LogError(ValueError):
    """A log cannot be read as asked; the message names the cause and what settles it.

    >>> import io
    >>> from streamkde.feeds import read_log
    >>> try:
    ...     read_log(io.BytesIO(b"flow,level\\n1,2\\n"), columns="speed")
    ... except LogError as error:
    ...     print(error)
    input: no column 'speed' for --column; the columns are 'flow', 'level'
    """


class Doubt(LogError):
    """The rows so far can be read in two ways. Later rows may tell which."""


class DateOrderError(Doubt):
    """Nothing read so far shows whether the day, the month or the year comes first."""


class NoReadings(LogError):
    """A file holds nothing to read, which among other files is no reason to stop."""

    @property
    def reason(self) -> str:
        return "lacks the columns asked for" if "for --column;" in str(self) else "no readings"


class NoTimes(LogError):
    """Times were wanted, and no column gives them."""


class LogOptions(TypedDict, total=False):
    """The keywords of `read_log`, `list_shards` and `LineReader`, described at `read_log`.

    >>> options = LogOptions(columns=["flow"], time=True, missing=[-200])
    >>> sorted(options)
    ['columns', 'missing', 'time']
    """

    columns: str | Sequence[str] | None
    time: bool | str | Sequence[str] | None
    label: str | None
    categories: bool
    by: str | Sequence[str] | None
    exclude: str | Sequence[str] | None
    spellings: Sequence[str] | None
    timezone: str | None
    time_format: str | None
    missing: str | float | Sequence[str | float] | None
    date_order: str | None
    decimal: str | None
    delimiter: str | None


@dataclass(frozen=True)
class Request:
    """`LogOptions`, checked and in one form."""

    columns: tuple[str, ...]
    timed: bool
    time: tuple[str, ...]
    label: str | None
    categories: bool
    by: tuple[str, ...]
    exclude: tuple[str, ...]
    spellings: tuple[str, ...]
    timezone: str | None
    time_format: str | None
    missing: tuple[str, ...]
    date_order: str | None
    decimal: str | None
    delimiter: str | None

    @classmethod
    def of(cls, options: LogOptions) -> "Request":
        if unknown := options.keys() - LogOptions.__annotations__.keys():
            raise TypeError(f"unknown option {min(unknown)!r}")
        time = options.get("time")
        delimiter = options.get("delimiter")
        delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
        request = cls(
            columns=_texts(options.get("columns")),
            timed=bool(time),
            time=() if isinstance(time, bool) else _texts(time),
            label=options.get("label"),
            categories=bool(options.get("categories")),
            by=_texts(options.get("by")),
            exclude=_texts(options.get("exclude")),
            spellings=_texts(options.get("spellings")),
            timezone=options.get("timezone"),
            time_format=options.get("time_format"),
            missing=_texts(options.get("missing")),
            date_order=options.get("date_order"),
            decimal=options.get("decimal"),
            delimiter=delimiter,
        )
        if request.date_order not in (None, "dmy", "mdy", "ymd"):
            raise LogError(f"--date-order is dmy, mdy or ymd, not {request.date_order!r}")
        if request.decimal not in (None, ".", ","):
            raise LogError(f"--decimal is '.' or ',', not {request.decimal!r}")
        if delimiter is not None and (
            len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n'
        ):
            raise LogError(f"--delimiter is one ASCII character or 'tab', not {delimiter!r}")
        if request.timezone is not None:
            _check_zone(request.timezone)
        if (spec := request.time_format) is not None and "%" not in spec and spec not in TIME_UNITS:
            raise LogError(
                f"--time-format is a pattern such as '%d.%m.%Y %H:%M' or one of "
                f"{', '.join(TIME_UNITS)}, not {spec!r}"
            )
        return request

    @property
    def names(self) -> list[str]:
        """Every column name that the caller gave."""
        return [name for name in (*self.columns, *self.time, self.label, *self.by) if name]


def _check_zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise LogError(f"--timezone is a name such as Europe/Berlin, not {name!r}") from None


def _texts(given: str | float | Sequence[str | float] | None) -> tuple[str, ...]:
    if given is None:
        return ()
    if isinstance(given, str | int | float):
        return (str(given),)
    return tuple(map(str, given))
