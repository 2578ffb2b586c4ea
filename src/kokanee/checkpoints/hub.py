"""Find a model's files: on disk, in the Hugging Face cache, or by downloading them."""

import json
import logging
import re
from pathlib import Path

from kokanee.errors import ModelError

log = logging.getLogger("kokanee")

# In order of preference: one file, or the index of several.
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_SMALL_FILES = re.compile(r"[^/]*\.(json|model|spm)|merges\.txt|vocab\.txt")
_TOKENIZER_FILES = ("tokenizer.json", "*.model", "*.spm", "vocab*")


def weight_files(folder: Path) -> list[Path]:
    for name in WEIGHT_FILES:
        if (folder / name).is_file():
            if not name.endswith(".json"):
                return [folder / name]
            shards = json.loads((folder / name).read_bytes())["weight_map"].values()
            return [folder / Path(shard).name for shard in sorted(set(shards))]
    return []


def locate(name: str) -> Path:
    """A model that is already here is used without asking the network."""
    path = Path(name).expanduser()
    if name and path.exists():
        return path
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
        raise ModelError(f"there is no model file or folder {name!r}")
    from huggingface_hub.file_download import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json")
        if isinstance(config, str) and _looks_whole(Path(config).parent):
            return Path(config).parent
        return _download(name)
    except Exception as error:  # the hub client raises its own, its HTTP library's and the system's
        raise ModelError(f"cannot get the model {name!r}: {_reason(error)}") from error


def _looks_whole(folder: Path) -> bool:
    weights = weight_files(folder)
    has_tokenizer = any(any(folder.glob(pattern)) for pattern in _TOKENIZER_FILES)
    return bool(weights) and all(path.is_file() for path in weights) and has_tokenizer


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, model_info

    info = model_info(name)
    listed = [file.rfilename for file in info.siblings or ()]
    best = next((file for file in WEIGHT_FILES if file in listed), None)
    if best is None or "config.json" not in listed:
        raise ModelError("it has no config.json with safetensors or PyTorch weights")
    log.info(f"Downloading {name}.")
    # Weights come last, so a folder that has them has everything.
    for file in [file for file in listed if _SMALL_FILES.fullmatch(file) and file not in WEIGHT_FILES] + [best]:
        folder = Path(hf_hub_download(name, file)).parent
    for shard in weight_files(folder):
        hf_hub_download(name, shard.name)
    return folder


def _reason(error: Exception) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        return f"there is no such folder, and huggingface.co does not have it or refuses it (HTTP {status})"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return (str(error) or type(error).__name__).splitlines()[0]
