"""Blocks of text in which every line is a clean row, parsed by pyarrow."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from streamkde.feeds.parsing.cells import MISSING_WORDS
from streamkde.feeds.parsing.delimited import DelimitedRows
from streamkde.feeds.parsing.interpretation import Interpretation
from streamkde.feeds.parsing.json_rows import parse_objects
from streamkde.feeds.parsing.layout import split_line
from streamkde.feeds.parsing.options import MAX_COLUMNS, MAX_LINE_LENGTH, LogError
from streamkde.feeds.parsing.records import Batch
from streamkde.feeds.parsing.selection import Selection
from streamkde.feeds.parsing.text_rows import TextRows

# Below this many characters pyarrow saves too little to try.
SMALLEST_FAST_BLOCK = 1 << 15
_ISO_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(Z|[-+]\d\d:?\d\d)?")
_OBJECTS_TYPED = 50
_DEEPEST = 20


class CleanBlocks:
    def __init__(self) -> None:
        # A skeleton of the JSON objects met so far: dicts, lists of one item, and types.
        self._skeleton: Any = None

    def split(
        self, text: str, reader: Callable[[], TextRows | None]
    ) -> Iterator[tuple[Batch | str, int]]:
        """Whole lines in pieces, each with the place at which it ends.

        A piece that is still text is for the caller to read, before it asks for the next.
        `reader` gives the rows whose work this may take over, or None while it may not.
        """
        start, ends = 0, [len(text)]
        while ends:
            block, rows, batch = text[start : ends[-1]], reader(), None
            if rows and len(block) >= SMALLEST_FAST_BLOCK:
                batch = (
                    _read_csv(block, rows)
                    if isinstance(rows, DelimitedRows)
                    else self._read_json(block, rows.meaning)
                )
            halved = batch is None and len(block) > 2 * SMALLEST_FAST_BLOCK
            if halved and (half := block.rfind("\n", 0, len(block) // 2) + 1):
                # So that one bad cell does not slow all the rows around it.
                ends.append(start + half)
            else:
                start = ends.pop()
                yield block if batch is None else batch, start

    def _read_json(self, block: str, meaning: Interpretation) -> Batch | None:
        import pyarrow as pa
        from pyarrow import json as arrow_json

        from streamkde.feeds.files.arrow import flattened, read_columns, source_of

        for line in block[: 1 << 16].split("\n", _OBJECTS_TYPED)[:-1]:
            for value in parse_objects(line.strip()) or ():
                self._skeleton = _merged(self._skeleton, value, _DEEPEST)
        if not self._skeleton or len(self._skeleton) > MAX_COLUMNS or "\n\n" in block:
            return None
        # Any other field is an error, which also keeps deep nesting from pyarrow.
        try:
            schema = pa.schema(list(_arrow_type(self._skeleton)))
            options = arrow_json.ParseOptions(schema, unexpected_field_behavior="error")
            table = arrow_json.read_json(
                source_of(block),
                arrow_json.ReadOptions(block_size=MAX_LINE_LENGTH),
                options,
            )
        except (pa.ArrowException, UnicodeError):
            self._skeleton = None
            return None
        columns = flattened(table)
        # A live row has only its own fields, however its neighbours are cut into blocks.
        if meaning.live and any(column.null_count for column in columns.values()):
            return None
        selection = meaning.selection(tuple(columns)) or _study(columns, meaning)
        if selection is None or table.num_rows != block.count("\n"):
            return None
        by_place = dict(enumerate(columns.values()))
        if any(i < 0 or by_place[i].type == pa.float64() for i in selection.texts):
            return None
        # An object with none of the readings is no row.
        if all(index < 0 or by_place[index].null_count for _, index, _ in selection.values):
            return None
        return read_columns(by_place, selection, meaning)


def _read_csv(block: str, rows: DelimitedRows) -> Batch | None:
    import pyarrow as pa
    from pyarrow import csv

    from streamkde.feeds.files.arrow import read_columns, source_of

    names, delimiter = rows.names, rows.layout.delimiter
    selection = rows.meaning.selection(names)
    if selection is None or not rows.layout.typed or delimiter == " ":
        return None
    marks = {numbers.mark for _, _, numbers in selection.values} - {None} or {"."}
    types = _column_types(selection, split_line(block[: block.find("\n")], delimiter) or [])
    if types is None or len(marks) > 1 or delimiter in marks - {","}:
        return None
    if "#" in block and (block.startswith("#") or "\n#" in block):
        return None
    words = [*MISSING_WORDS, *rows.meaning.request.missing]
    try:
        table = csv.read_csv(
            source_of(block),
            csv.ReadOptions(column_names=list(map(str, range(len(names)))), block_size=1 << 19),
            csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types={str(index): kind for index, kind in types.items()},
                include_columns=[str(index) for index in types],
                null_values=[*words, *(word.upper() for word in MISSING_WORDS), "None"],
                decimal_point=marks.pop(),
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if '"' in block and (table.num_rows != block.count("\n") or block.count('"') % 2):
        return None
    columns = dict(zip(types, table.columns, strict=True))
    read = [columns[index] for _, index, _ in selection.values]
    may_be_empty = all(column.null_count or column.type == pa.string() for column in read)
    if may_be_empty and re.search(rf'\n[{re.escape(delimiter)}" \t]*\n', "\n" + block):
        return None
    # pyarrow takes a quote after a space for part of the text.
    if '"' in block and delimiter + ' "' in block:
        return None
    return read_columns(columns, selection, rows.meaning)


def _column_types(selection: Selection, row: list[str]) -> dict[int, Any] | None:
    """The Arrow type of each column to read; None if one is absent or wanted in two types."""
    import pyarrow as pa

    wanted = [(index, pa.string()) for index in selection.texts]
    wanted += [(index, pa.dictionary(pa.int32(), pa.string())) for index, _ in selection.dormant]
    for _, index, numbers in selection.values:
        if numbers.unit or numbers.has_words:
            wanted.append((index, pa.string()))
        else:
            # Whole numbers so far: the first with a mark in it must be looked at.
            is_open = numbers.mark is None and numbers.doubts_points
            wanted.append((index, pa.int64() if is_open else pa.float64()))
    pieces = selection.timeline.pieces if selection.timeline else ()
    if len(pieces) < len(selection.time):
        return None
    for index, piece in zip(selection.time, pieces, strict=True):
        if piece.role == "stamp" and (iso := _ISO_STAMP.fullmatch("".join(row[index : index + 1]))):
            wanted.append((index, pa.timestamp("us", "UTC" if iso[1] else None)))
        else:
            wanted.append((index, pa.float64() if piece.role == "count" else pa.string()))
    types = dict(wanted)
    agreed = all(index >= 0 and types[index] == kind for index, kind in wanted)
    return types if agreed and selection.values else None


def _study(columns: dict[str, Any], meaning: Interpretation) -> Selection | None:
    from streamkde.feeds.files.arrow import rows_of

    with suppress(LogError):
        return meaning.study(tuple(columns), rows_of(columns.values(), 200), False)
    return None


def _merged(skeleton: Any, value: Any, depth: int) -> Any:
    if type(value) is dict and depth:
        known = skeleton if type(skeleton) is dict else {}
        return known | {k: _merged(known.get(k), inner, depth - 1) for k, inner in value.items()}
    if type(value) is list and depth:
        item = skeleton[0] if type(skeleton) is list else None
        for inner in value[:_OBJECTS_TYPED]:
            item = _merged(item, inner, depth - 1)
        return [item]
    return skeleton if value is None or (skeleton is float and type(value) is int) else type(value)


def _arrow_type(skeleton: Any) -> Any:
    import pyarrow as pa

    if type(skeleton) is dict:
        return pa.struct({name: _arrow_type(inner) for name, inner in skeleton.items()})
    if type(skeleton) is list:
        return pa.list_(_arrow_type(skeleton[0]))
    return {str: pa.string(), bool: pa.bool_(), int: pa.int64()}.get(skeleton, pa.float64())
