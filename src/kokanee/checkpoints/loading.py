"""Choose the loader for a model's files."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from kokanee.checkpoints.checkpoint import Checkpoint, NamedWeights
from kokanee.checkpoints.families import bart, marian, t5
from kokanee.checkpoints.huggingface import Folder
from kokanee.checkpoints.tensors import reading
from kokanee.errors import ModelError

FAMILIES: dict[str, Callable[[Folder], Checkpoint]] = {"t5": t5.load, "bart": bart.load, "marian": marian.load}


def read_checkpoint(path: Path) -> Checkpoint:
    with reading(path):
        checkpoint = _read(path)

    def weights() -> NamedWeights:
        with reading(path):
            yield from checkpoint.weights()

    return replace(checkpoint, weights=weights)


def _read(path: Path) -> Checkpoint:
    folder = Folder(path.parent if path.is_file() else path)
    family = folder.config.get("model_type")
    if family not in FAMILIES:
        raise ModelError(f"the architecture {family!r} is not supported; these are: {', '.join(sorted(FAMILIES))}")
    return FAMILIES[family](folder)
