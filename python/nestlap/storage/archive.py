"""The container: an uncompressed zip of one JSON document and numbered `.npy` arrays."""

import json
import math
import os
import shutil
import uuid
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from nestlap._core import __version__
from nestlap._records import Refusal

FORMAT = 2
KINDS = "biufcmMSU"
"""The kinds of dtype that an array member may have."""
_DOCUMENT = "fit.json"


def write(path: str | os.PathLike[str], tree: Any, arrays: Sequence[NDArray[Any]]) -> None:
    """Writes beside `path` and then renames, so that no reader sees half a file."""
    target = Path(path).expanduser().resolve()
    document = {"format": FORMAT, "nestlap": __version__, "fit": tree}
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            with zipfile.ZipFile(file, "w") as members:
                members.writestr(_entry(_DOCUMENT), json.dumps(document, separators=(",", ":")))
                for number, array in enumerate(arrays):
                    large = array.nbytes > 2**30
                    with members.open(_entry(f"{number}.npy"), "w", force_zip64=large) as member:
                        npy.write_array(member, array, (1, 0), allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _entry(name: str) -> zipfile.ZipInfo:
    """A member with no date, so that one fit always gives the same bytes."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o644 << 16
    return entry


class Source:
    """An archive whose members are each read once, so that memory is bounded by its size."""

    def __init__(self, file: BinaryIO) -> None:
        self._size = file.seek(0, os.SEEK_END)
        self._zip = zipfile.ZipFile(file)
        entries = self._zip.infolist()
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
            raise ValueError("its members are compressed")
        if sum(max(entry.file_size, entry.compress_size) for entry in entries) > self._size:
            raise ValueError("its members claim more bytes than it has")
        self._unread = {entry.filename: entry for entry in entries}
        document = json.loads(self._zip.read(self._unread.pop(_DOCUMENT)))
        if document["format"] > FORMAT:
            raise Refusal(
                f"it has format {document['format']}, from nestlap {document['nestlap']!s:.20}, "
                f"and this release reads up to format {FORMAT}. Upgrade nestlap."
            )
        self.format, self.tree = document["format"], document["fit"]

    def check_lengths(self, *lengths: int) -> None:
        """Refuses a length that takes no room here, and that no data here could have."""
        if not all(0 <= length <= max(self._size, 2**20) for length in lengths):
            raise ValueError(f"it cannot hold anything of shape {lengths}")

    def array(self, number: int) -> NDArray[Any]:
        """An array, whose header is compared with the member's size before it is allocated."""
        entry = self._unread.pop(f"{number}.npy")
        with self._zip.open(entry) as member:
            version = npy.read_magic(member)
            shape, _, dtype = npy.read_array_header_1_0(member)
            self.check_lengths(*shape)
            sound = version == (1, 0) and dtype.kind in KINDS and dtype.itemsize
            if not sound or member.tell() + math.prod(shape) * dtype.itemsize != entry.file_size:
                raise ValueError(f"the header of {entry.filename} does not describe its contents")
            member.seek(0)
            array = npy.read_array(member, allow_pickle=False)
        return np.asarray(array, dtype.newbyteorder("="))
