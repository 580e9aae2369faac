"""Saved fits. docs/saving.md defines the format."""

import os
from collections.abc import Mapping
from typing import Any, BinaryIO, TypeVar

from nestlap._records import Refusal
from nestlap.errors import ModelError
from nestlap.model import Model
from nestlap.results import Result
from nestlap.storage import archive, format1
from nestlap.storage.records import Builder
from nestlap.storage.values import Decoder, Encoder

Loaded = TypeVar("Loaded", bound=Result)


def save(fit: Result, path: str | os.PathLike[str]) -> None:
    """Writes a fit to `path`, which holds either its old contents or the whole new file."""
    encoder = Encoder()
    archive.write(path, encoder.value(fit), encoder.arrays)


def read(file: BinaryIO, name: str, context: Mapping[str, Any], kind: type[Loaded]) -> Loaded:
    """The fit in an open file, which messages call `name`."""
    try:
        source = archive.Source(file)
        decoder = Decoder(source, format1.converted if source.format == 1 else None)
        fit = Builder(context).built(decoder.value(source.tree))
        if not (isinstance(fit, kind) and isinstance(fit.model, Model)):
            raise ValueError("it holds no fit")
        fit.model = fit.model.untrusted(context)
        # Two short factors can stand for a vast product, so count the levels before listing them.
        if sum(block.n_levels for block in fit.model.blocks) != len(fit.effects):
            raise ValueError("its blocks and its effects differ in number")
        fit.summary()
        for block in fit.model.blocks:
            fit.latent(block.name)
    except Refusal as refusal:
        raise ModelError(f"{name}: {refusal}") from None
    except MemoryError:
        raise
    except Exception as error:
        raise ModelError(
            f"{name} is truncated, corrupt or not a file from fit.save ({error!s:.200}). "
            "Copy it again from its source, or save the fit again."
        ) from error
    return fit
