"""Marian, the family of the OPUS-MT models."""

import re
from dataclasses import replace

from kokanee.checkpoints.checkpoint import Checkpoint
from kokanee.checkpoints.families.bart import Variant, describe
from kokanee.checkpoints.huggingface import Folder
from kokanee.checkpoints.layers import sinusoids
from kokanee.text.languages import Languages, Route, by_code, is_single_language
from kokanee.text.subwords import SentencePieceCodec


def load(folder: Folder) -> Checkpoint:
    settings = folder.tokenizer_config
    vocabulary = folder.json("vocab.json")
    with folder.file("source.spm") as path:
        source = SentencePieceCodec(path, vocabulary)
    target_vocabulary = folder.json("target_vocab.json") if settings.get("separate_vocabs") else vocabulary
    with folder.file("target.spm") as path:
        target = SentencePieceCodec(path, target_vocabulary)

    plain = Route(after=(folder.token("eos_token_id"),))
    tags = {token[2:-2]: id for token, id in vocabulary.items() if re.fullmatch(">>.+<<", token)}
    languages = Languages(
        _listed(settings.get("source_lang")),
        by_code(list(tags)) if tags else _listed(settings.get("target_lang")),
        lambda _, tag: replace(plain, before=(tags[tag],)) if tag in tags else plain,
    )
    shape = describe(folder, Variant(norm_first=False, embedding_norm=False, sinusoids=sinusoids))
    return folder.checkpoint(*shape, (source, target), plain, languages, start_token=folder.token("pad_token_id"))


def _listed(languages: str | None) -> dict[str, str] | None:
    """Models of many languages name a group, such as ROMANCE or mul, whose members are not recorded."""
    names = (languages or "").split("+")
    return by_code(names) if all(map(is_single_language, names)) else None
