"""Codecs of the BERT family, which know exactly where each token stands in the text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from kokanee.text.codec import Span
from kokanee.text.subwords import TokenizersCodec


class OffsetCodec(TokenizersCodec):
    """Labels point into the user's text, which lower-cased pieces could not be found in again."""

    def spans(self, text: str, ids: Sequence[int]) -> list[Span]:
        offsets = self._tokenizer.encode(text, add_special_tokens=False).offsets[: len(ids)]
        return [(end - len(text[start:end].lstrip()), end) for start, end in offsets]

    def start_with_space(self) -> None:
        """For byte-level BPE that was trained on words: the first is then spelled like the others."""
        self._tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)


class WordPieceCodec(OffsetCodec):
    @classmethod
    def from_vocabulary(
        cls, path: Path, settings: Mapping[str, Any], unknown: str, special: Sequence[str], added: Sequence[str]
    ) -> "WordPieceCodec":
        """From vocab.txt and tokenizer_config.json. `added` tokens follow the vocabulary's own, in order."""
        tokenizer = Tokenizer(models.WordPiece.from_file(str(path), unk_token=unknown))
        tokenizer.normalizer = normalizers.BertNormalizer(
            handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
            strip_accents=settings.get("strip_accents"),
            lowercase=settings.get("do_lower_case", True),
        )
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
        tokenizer.add_tokens(list(added))
        tokenizer.add_special_tokens([token for token in special if tokenizer.token_to_id(token) is not None])
        return cls(tokenizer, unknown)

    def spell(self, token: str) -> bytes:
        return (token[2:] if token.startswith("##") else " " + token).encode()
