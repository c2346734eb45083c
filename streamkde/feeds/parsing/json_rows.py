"""JSON objects as rows of named cells. Nested fields are `outer.inner` and `list.0`."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from streamkde.feeds.parsing.cells import LONG_LIST
from streamkde.feeds.parsing.interpretation import Row
from streamkde.feeds.parsing.options import MAX_COLUMNS, LogError, NoReadings
from streamkde.feeds.parsing.records import excerpt
from streamkde.feeds.parsing.text_rows import Split, TextRows

# A longer list is a waveform or a picture, and no set of columns.
LONGEST_LIST = 256
_MOST_CELLS_STUDIED = 2_000_000
_LAST_COMMA = re.compile(r",(?=\s*[}\]])")
_TEXT_OR_LAST_COMMA = re.compile(rf'("(?:[^"\\\n]|\\.)*+"?)|{_LAST_COMMA.pattern}')
decode_json = json.JSONDecoder().raw_decode


def without_last_commas(text: str) -> str:
    """Firmware that prints JSON in a loop often leaves a comma before the closing bracket."""
    if not _LAST_COMMA.search(text):
        return text
    return _TEXT_OR_LAST_COMMA.sub(lambda found: found[1] or " ", text)


def parse_objects(text: str) -> list[dict[str, Any]] | None:
    """The object on a line, or the objects of an array; None if the text is anything else."""
    try:
        try:
            value, end = decode_json(text)
        except ValueError:
            value, end = decode_json(text := without_last_commas(text))
    except (ValueError, RecursionError):
        return None
    if end != len(text) and text[end:] != ",":
        return None
    if type(value) is dict:
        return [value]
    return value if type(value) is list and {*map(type, value)} == {dict} else None


def is_json(lines: Sequence[str]) -> bool:
    """Whether the lines are JSON, allowing for a banner or a cut-off line at the start."""
    texts = [text for line in lines[:40] if (text := line.strip()) not in ("", "[")][:20]
    objects = [parse_objects(text) is not None for text in texts]
    return any(objects) and (objects[0] or objects[-1] or 2 * sum(objects) >= len(objects))


def _flatten(value: Any, prefix: str, flat: dict[str, Any]) -> dict[str, Any]:
    for name, inner in value.items() if type(value) is dict else enumerate(value):
        if type(inner) is list and len(inner) > LONGEST_LIST:
            flat[f"{prefix}{name}"] = LONG_LIST
        elif type(inner) in (dict, list):
            _flatten(inner, f"{prefix}{name}.", flat)
        else:
            flat[f"{prefix}{name}"] = inner
    return flat


class JsonRows(TextRows):
    """Reads objects whose fields may differ from one to the next."""

    _settled = False

    def split(self, lines: Sequence[str], ended: bool) -> Iterator[Split]:
        for index, line in enumerate(lines):
            text = line.strip()
            objects = parse_objects(text)
            if objects and ("[" in text or text.count("{") > 1):
                try:
                    objects = [_flatten(fields, "", {}) for fields in objects]
                except RecursionError:
                    objects = None
            if objects is None and text not in ("", "[", "]"):
                yield index, None, f"{excerpt(text)} is no JSON object"
            for fields in objects or ():
                yield index, tuple(fields), [*fields.values(), None]

    def continues_with(self, text: str) -> bool:
        return is_json([text])

    def study(self, lines: Sequence[str], final: bool) -> None:
        if not self._settled:
            self._study_together(lines, final)
            self._settled = True
        super().study(lines, final)

    def study_last(self, lines: Sequence[str]) -> None:
        """Settle the last line, with those before it that have the same fields."""
        for names in self.tables(lines[-1:]):
            self.meaning.study(names, self.tables(lines)[names], final=True)

    def _study_together(self, lines: Sequence[str], final: bool) -> None:
        """Judge each field by all the objects that have it, and check the options against them."""
        rows = [(names, cells) for _, names, cells in self.split(lines, True) if names is not None]
        names = tuple(dict.fromkeys(chain.from_iterable(own for own, _ in rows)))
        if not names:
            raise NoReadings("found no JSON object with fields")
        if len(names) > MAX_COLUMNS:
            raise LogError(f"{len(names):,} columns; the limit is {MAX_COLUMNS:,}")
        objects = (
            dict(zip(*row, strict=False)) for row in rows[: _MOST_CELLS_STUDIED // len(names)]
        )
        table: list[Row] = [[*map(fields.get, names), None] for fields in objects]
        self.meaning.study(names, table, final, strict=not self.meaning.live)
