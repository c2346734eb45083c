"""JSON objects in an array or spread over lines, restated as one on each line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from streamkde.feeds.parsing.columns import TIME_HINT
from streamkde.feeds.parsing.json_rows import (
    decode_json,
    parse_objects,
    without_last_commas,
)
from streamkde.feeds.parsing.options import MAX_LINE_LENGTH, LogError
from streamkde.feeds.parsing.records import excerpt

_VALUE_START = re.compile(r"[^\s,\[\]]|\Z")


def is_indented(head: str) -> bool:
    """Whether text starts with a JSON object that is spread over lines."""
    return bool(re.match(r'[\s\[]*\{[ \t\r]*\n\s*"', head))


def is_document(head: str) -> bool:
    """Whether text starts a JSON array, or an object of several lines or that holds the rows."""
    if is_indented(head) or re.match(r'\s*\[\s*\{\s*"', head):
        return True
    objects = parse_objects(head.strip()) if head.lstrip().startswith("{") else None
    return bool(objects and _rows_in(objects[0]) != objects)


def _rows_in(value: Any) -> list[Any]:
    """The stamped objects that a lone object merely wraps, as an API's answer does."""
    for inner in value.values() if type(value) is dict else ():
        is_table = type(inner) is list and len(inner) > 1 and {*map(type, inner)} == {dict}
        if is_table and any(map(TIME_HINT.search, inner[0])):
            return list(inner)
    return [value]


def as_lines(texts: Iterator[str]) -> Iterator[str]:
    """The same values, one on each line. A cut-off end becomes a last line that is no JSON."""
    rest, is_first = "", True
    for text in texts:
        text, at = rest + text, 0
        lines: list[str] = []
        is_tidied = False
        while (at := next(_VALUE_START.finditer(text, at)).start()) < len(text):
            try:
                value, end = decode_json(text, at)
            except (ValueError, RecursionError):
                if is_tidied:
                    break
                text, is_tidied = text[:at] + without_last_commas(text[at:]), True
                continue
            if is_first and not text[:at].strip() and not text[end:].strip():
                lines += map(json.dumps, _rows_in(value))
            else:
                lines.append(text[at:end].replace("\n", " "))
            at, is_first = end, False
        rest = text[at:]
        if len(rest) > MAX_LINE_LENGTH:
            raise LogError(
                f"the JSON from {excerpt(rest[:100])} on is broken, or is one object of over "
                f"{MAX_LINE_LENGTH:,} characters, the limit"
            )
        if lines:
            yield "\n".join(lines) + "\n"
    if rest:
        yield rest.replace("\n", " ")
