"""Pegasus."""

from kokanee.checkpoints.checkpoint import Checkpoint
from kokanee.checkpoints.families.bart import Variant, describe
from kokanee.checkpoints.huggingface import Folder
from kokanee.checkpoints.layers import sinusoids
from kokanee.text.languages import Route


def load(folder: Folder) -> Checkpoint:
    reserved = ["<mask_1>", "<mask_2>", *(f"<unk_{n}>" for n in range(2, folder.tokenizer_config.get("offset", 103)))]
    codec = folder.subwords("spiece.model", lambda pieces: [*pieces[:2], *reserved, *pieces[2:]], special=reserved)
    shape = describe(folder, Variant(norm_first=True, embedding_norm=False, sinusoids=sinusoids))
    return folder.checkpoint(*shape, (codec, codec), Route(after=(folder.token("eos_token_id"),)), None, start_token=0)
