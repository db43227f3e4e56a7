"""Validation of dataset ids, which Minari maps to directories under its root."""

import os
from pathlib import Path

from pyramid_env.support.errors import PyramidError, format_value, require_extra
from pyramid_env.support.files import remove_stale_staging

with require_extra("minari"):
    from minari.dataset.minari_dataset import gen_dataset_id, parse_dataset_id
    from minari.storage import get_dataset_path

_MAX_NAME_BYTES = 255  # the limit of common file systems


def validate_dataset_id(dataset_id: str) -> Path:
    """Return the directory for a new dataset, or raise if Minari could not list it there."""
    try:
        parts = dataset_id.split("/")
        is_valid = gen_dataset_id(*parse_dataset_id(dataset_id)) == dataset_id
    except AttributeError, TypeError, ValueError:
        is_valid = False
    if not is_valid or not all(0 < len(part.encode()) <= _MAX_NAME_BYTES for part in parts):
        raise PyramidError(
            f"{format_value(dataset_id)} is not a Minari id: use NAMESPACE/NAME-vN, such as "
            f"pyramid/my-games-v0, with 1 to {_MAX_NAME_BYTES} bytes in each part"
        )
    if "data" in dataset_id.lower().split("/"):
        raise PyramidError(
            f"the id {dataset_id} has a namespace named data, which Minari would mistake for a "
            "dataset's contents: choose another id"
        )
    directory = get_dataset_path()
    for part in parts:
        remove_stale_staging(directory)  # before any refusal, so that a repeated command cleans up
        directory /= part
        if (directory / "data").exists() or directory.is_file():
            raise PyramidError(
                f"cannot record {dataset_id}: {directory} already holds a dataset or a file, "
                "so choose another id"
            )
        if directory.exists() and part not in os.listdir(directory.parent):
            raise PyramidError(
                f"the id {dataset_id} differs only in case from the existing directory "
                f"{directory}, so Minari would not list it: match its case, or choose another id"
            )
    if directory.exists():
        raise PyramidError(f"cannot record {dataset_id}: {directory} exists, so choose another id")
    return directory
