"""Reading one IDX file, the format of MNIST and its relatives."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .errors import LessonError

GZIP_MAGIC = b"\x1f\x8b"
UNSIGNED_BYTES_MAGIC = b"\x00\x00\x08"


def read_idx(path: Path, rank: int) -> NDArray[np.uint8]:
    """The array of unsigned bytes with `rank` axes that `path` holds, gzipped or not."""
    content = _decompressed(path)
    header = struct.Struct(f">4s{rank}I")
    if len(content) < header.size:
        raise LessonError(f"{path} is truncated: {len(content)} bytes cannot hold an IDX header")
    magic, *shape = header.unpack_from(content)
    expected_magic = UNSIGNED_BYTES_MAGIC + bytes([rank])
    if magic != expected_magic:
        raise LessonError(
            f"{path} is not an idx{rank}-ubyte file: "
            f"it starts with {magic.hex(' ')}, not {expected_magic.hex(' ')}"
        )
    promised, found = math.prod(shape), len(content) - header.size
    if found != promised:
        raise LessonError(
            f"{path} is {'truncated' if found < promised else 'too long'}: "
            f"its header promises {promised:,} bytes of data, and it has {found:,}"
        )
    if not found:
        raise LessonError(f"{path} holds no data: its shape is {tuple(shape)}")
    return np.frombuffer(content, np.uint8, offset=header.size).reshape(shape)


def _decompressed(path: Path) -> bytes:
    try:
        content = path.read_bytes()
        return gzip.decompress(content) if content.startswith(GZIP_MAGIC) else content
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise LessonError(f"{path} is truncated or damaged: {error}") from error
    except OSError as error:
        raise LessonError(f"cannot read {path}: {error.strerror}") from error
