"""What is read as written, and yet looks as if it needs an option."""

import re
from collections.abc import Iterable, Sequence

from streamkde.feeds.parsing.cells import NumberReader, as_text, readings
from streamkde.feeds.parsing.columns import LogColumn, name_key
from streamkde.feeds.parsing.records import excerpt, listing

_KEY_NAME = re.compile(
    r"(?:.*[\W_])?(?:tag|sensor|device|entity|channel|metric|topic|station|node|field|variable|"
    r"parameter)(?:[\W_]?(?:name|id))?",
    re.IGNORECASE,
)
_COLUMNS_COMPARED = 5


def on_fill_values(readers: Sequence[NumberReader]) -> list[str]:
    names: dict[float, list[str]] = {}
    for numbers in readers:
        if numbers.fill_seen is not None:
            names.setdefault(numbers.fill_seen, []).append(numbers.name)
    return [
        f"{text} in {listing(columns, 8)} looks like a fill value; if so, give --missing {text}"
        for value, columns in names.items()
        for text in [repr(value).removesuffix(".0")]
    ]


class Lookalikes:
    """Names that differ only in case, spacing or a full stop. Some must, as mW and MW do."""

    def __init__(self, place: str):
        self._place = place
        self._first: dict[str, str] = {}

    def remarks(self, names: Iterable[object]) -> list[str]:
        """On those of these names that are like an earlier one."""
        pairs = []
        for name in names:
            if isinstance(name, str):
                first = self._first.setdefault(name_key(name).rstrip("."), name)
                pairs += [(first, name)] * (first != name)
        if not pairs:
            return []
        more = f" ({len(pairs) - 1:,} more like them)" * (len(pairs) > 1)
        return [
            f"{' and '.join(map(excerpt, pairs[0]))} in {self._place} look alike, "
            f"and are kept apart{more}; if they are the same, spell them alike"
        ]


def on_unnamed_times(columns: Sequence[LogColumn]) -> str | None:
    """Name a column of rising numbers the size of today's epoch seconds, or of their ms to ns."""
    for column in columns:
        numbers = column.numbers
        sized = any(all(1e9 < n / 1000**power < 3e9 for n in numbers) for power in range(4))
        if len(numbers) > 1 and sized and numbers == sorted(numbers):
            return f"{column.name!r} looks like a time; if so, give --time {column.name}"
    return None


def on_long_table(
    others: Sequence[LogColumn], time: Sequence[LogColumn], keys: Sequence[LogColumn]
) -> str | None:
    """Name a column that tells sensors apart: it splits equal stamps, or else distinct levels."""
    moments = list(zip(*(column.cells for column in (*time, *keys)), strict=True)) if time else []
    numeric = [column for column in others if column.kind == "number"][:_COLUMNS_COMPARED]
    for column in sorted(others, key=lambda column: not _KEY_NAME.fullmatch(column.name)):
        rows, named = len(column.cells), _KEY_NAME.fullmatch(column.name)
        if not (named or column.kind == "text") or not 2 <= len(set(column.cells)) <= rows / 2:
            continue
        groups = list(zip(*(key.cells for key in keys), strict=True)) or [()] * rows
        if len(set(zip(groups, column.cells, strict=True))) == len(set(groups)):
            continue
        split = len(set(zip(moments, column.cells, strict=False)))
        if split >= max(1.5 * len(set(moments)), 0.9 * rows) or (
            named and any(_levels_differ(column, other) for other in numeric if other is not column)
        ):
            option = " ".join(f"--by {key.name}" for key in (*keys, column))
            return f"the rows seem to be of several sensors; to keep them apart, give {option}"
    return None


def _levels_differ(key: LogColumn, column: LogColumn) -> bool:
    """Whether the middle halves of two keys' readings lie apart."""
    groups: dict[object, list[float]] = {}
    for name, cell in zip(key.cells, column.cells, strict=True):
        for value in list(readings(as_text(cell)).values())[:1]:
            groups.setdefault(name, []).append(value)
    ordered = [sorted(values) for values in groups.values() if len(values) > 1]
    highs = [values[len(values) * 3 // 4] for values in ordered]
    return any(values[len(values) // 4] > min(highs) for values in ordered[:100])
