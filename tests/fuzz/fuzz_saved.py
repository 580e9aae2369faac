"""Fuzzes the reader of saved fits: `python tests/fuzz/fuzz_saved.py -max_total_time=600`."""

import io
import json
import sys
import tempfile
import warnings
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

SEEDS = sorted((Path(__file__).parents[1] / "data").glob("format*/*.nestlap"))
VALUES = [None, True, -1, 0, 10**15, 0.5, "", "é", [], {}, {"array": [0]}, {"model": {}}]
VALUES += [{"range": [0, 10**15, 1]}, {"tuple": []}, {"float": ["nan"]}]


def check(data):
    """Any bytes give a fit with a summary, or a ModelError."""
    from nestlap import Fit, ModelError
    from nestlap.storage import read

    with warnings.catch_warnings(action="ignore"), suppress(ModelError):
        assert list(read(io.BytesIO(data), "input", {}, Fit).summary())[:2] == ["mean", "sd"]


@cache
def seed(number):
    """A sound file: as it was written if the number is even, and else in the current format."""
    from nestlap import load

    file = SEEDS[number // 2 % len(SEEDS)]
    if number % 2 == 0:
        return file.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        load(file).save(again := Path(folder) / "fit")
        return again.read_bytes()


def slots(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from slots(tree[key])


def check_edited(data):
    """Edits a sound file as `data` directs and mends its checksums, to get past the container."""
    with zipfile.ZipFile(io.BytesIO(seed(sum(data[:1])))) as source:
        members = {name: bytearray(source.read(name)) for name in source.namelist()}
    document = json.loads(members.pop("fit.json"))
    places, arrays = list(slots(document)), list(members.values())
    for kind, high, low, value in zip(*[iter(data[1:])] * 4, strict=False):
        if kind % 3:
            owner, key = places[(256 * high + low) % len(places)]
            owner[key] = VALUES[value % len(VALUES)]
        else:
            array = arrays[high % len(arrays)]
            array[low % len(array)] = value
    with zipfile.ZipFile(edited := io.BytesIO(), "w") as target:
        for name, contents in {"fit.json": json.dumps(document), **members}.items():
            target.writestr(name, contents)
    check(edited.getvalue())


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["nestlap"]):
        import nestlap.storage  # noqa: F401

    atheris.Setup(sys.argv, lambda data: (check if data[:2] == b"PK" else check_edited)(data))
    atheris.Fuzz()
