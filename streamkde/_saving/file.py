"""Model files: see docs/saved-format.md."""

from __future__ import annotations

import functools
import json
import os
import secrets
import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from streamkde._saving import version_1
from streamkde._saving.schema import restore_model
from streamkde._saving.values import Decoder, Encoder

PathName = str | os.PathLike[str]
MAGIC = b"\x89SKDE\r\n\x1a"
VERSION = 2
# Magic, version, length of the JSON, length of the arrays, CRC-32 of both.
HEADER = struct.Struct("<8sIQQI")


class ModelFileError(ValueError):
    """A file that is no model, is damaged, or comes from a newer release.

    Examples
    --------
    >>> import pathlib
    >>> import streamkde as sk
    >>> _ = pathlib.Path("notes.txt").write_text("no model")
    >>> try:
    ...     sk.load("notes.txt")
    ... except sk.ModelFileError as error:
    ...     print(error)
    notes.txt is not a streamkde model file
    """


def save(model: Any, path: PathName) -> None:
    """Write a density or a model, or a dict or list of them, to a file.

    The file is replaced in one step, so a crash leaves the previous one whole.

    Examples
    --------
    >>> import streamkde as sk
    >>> kde = sk.KDE(bandwidth=1.0)
    >>> kde.update_many([1.0, 2.0, 4.0])
    >>> sk.save(kde, "kde.skde")
    >>> sk.load("kde.skde").pdf(2.0) == kde.pdf(2.0)
    True
    """
    draft = draft_of(path)
    try:
        with open_draft(draft, path) as file:
            write(model, file)
        put_in_place(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def draft_of(path: PathName) -> Path:
    """A new name beside a file, under which to write its next contents."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"cannot save to {path}: it is not a regular file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: there is no folder {target.parent}")
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")


def open_draft(draft: Path, path: PathName) -> BinaryIO:
    """It is as private as the file that it will replace."""
    file = open(draft, "xb")  # noqa: SIM115
    with suppress(FileNotFoundError):
        draft.chmod(os.stat(path).st_mode)
    return file


def write(model: Any, file: BinaryIO) -> None:
    """A whole model file, flushed to the disk."""
    encoder = Encoder()
    text = json.dumps(encoder.encode(model), separators=(",", ":"), allow_nan=False).encode()
    parts = [text, *encoder.blobs]
    checksum = functools.reduce(lambda crc, part: zlib.crc32(part, crc), parts, 0)
    file.write(HEADER.pack(MAGIC, VERSION, len(text), encoder.size, checksum))
    file.writelines(parts)
    file.flush()
    os.fsync(file.fileno())


def put_in_place(draft: Path, path: PathName) -> None:
    target = Path(path).resolve()
    draft.replace(target)
    sync_folder(target.parent)


def sync_folder(path: Path) -> None:
    """A file's new name, too, must reach the disk before a caller relies on it."""
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def load(path: PathName) -> Any:
    """Read what `save` wrote. No code from the file is run.

    Examples
    --------
    >>> import streamkde as sk
    >>> sk.save({"pump": sk.Gaussian(window=10)}, "sensors.skde")
    >>> sk.load("sensors.skde")["pump"].window
    10
    """
    with open(path, "rb") as file:
        header = file.read(HEADER.size)
        if not header or not MAGIC.startswith(header[: len(MAGIC)]):
            raise ModelFileError(f"{path} is not a streamkde model file")
        if len(header) < HEADER.size:
            raise ModelFileError(f"{path} is cut off, within its header")
        _, version, text_size, data_size, checksum = HEADER.unpack(header)
        if not 1 <= version <= VERSION:
            raise ModelFileError(
                f"{path} has format version {version}, and this release reads up to {VERSION}: "
                "it is damaged, or it needs a newer streamkde"
            )
        size, expected = os.fstat(file.fileno()).st_size, HEADER.size + text_size + data_size
        if size != expected:
            fault = "cut off" if size < expected else "damaged"
            raise ModelFileError(f"{path} is {fault}: it has {size:,} bytes, not {expected:,}")
        text, data = file.read(text_size), file.read(data_size)
    if zlib.crc32(data, zlib.crc32(text)) != checksum:
        raise ModelFileError(f"{path} is damaged: its checksum does not match")
    try:
        if version == 1:
            decoder = Decoder(data, lambda fields: restore_model(version_1.model(fields)))
            return decoder.decode(version_1.restate_objects(json.loads(text)))
        return Decoder(data).decode(json.loads(text))
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ModelFileError(f"{path} is damaged: {error}") from error
