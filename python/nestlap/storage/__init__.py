"""Saved fits. docs/saving.md defines the format."""

import os
from collections.abc import Mapping
from typing import Any, BinaryIO

from nestlap.errors import ModelError
from nestlap.inference.result import Fit
from nestlap.model import Model
from nestlap.storage import archive
from nestlap.storage.values import Decoder, Encoder


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Writes a fit to `path`, which holds either its old contents or the whole new file."""
    fit.uninformed  # noqa: B018  It calls the priors, which the file may lack, so cache it now.
    encoder = Encoder()
    archive.write(path, encoder.value(fit), encoder.arrays)


def load(path: str | os.PathLike[str], context: Mapping[str, Any] | None = None) -> Fit:
    """Reads what `fit.save` wrote. No code in the file is run.

    Args:
        context: What a file cannot hold, by name: a formula's own functions, and the `tgmrf`
            blocks and custom families. Summaries and diagnostics need none of them.
    """
    if not isinstance(context, Mapping | None):
        raise ModelError(f"context must map names to values, not be {context!r:.60}.")
    with open(os.path.expanduser(path), "rb") as file:
        return read(file, os.fspath(path), context or {})


def read(file: BinaryIO, name: str, context: Mapping[str, Any]) -> Fit:
    """The fit in an open file, which messages call `name`."""
    try:
        source = archive.Source(file)
        fit = Decoder(source, context).value(source.tree)
        if not (isinstance(fit, Fit) and isinstance(fit.model, Model)):
            raise ValueError("it holds no fit")
        fit.model = fit.model.untrusted(context)
        fit.summary()
        for block in fit.model.blocks:
            fit.latent(block.name)
    except archive.Refusal as refusal:
        raise ModelError(f"{name}: {refusal}") from None
    except MemoryError:
        raise
    except Exception as error:
        raise ModelError(
            f"{name} is truncated, corrupt or not a file from fit.save ({error!s:.200}). "
            "Copy it again from its source, or save the fit again."
        ) from error
    return fit
