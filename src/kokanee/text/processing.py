"""The steps between raw text and a model's space-separated tokens, each from its own library."""

import io
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from kokanee.errors import OptionError

Step = Callable[[str], str]


def _joining(space: str) -> Step:
    return lambda text: text.replace(" ", "").replace(space, " ").strip()


def join_bpe(text: str, mark: str = "@@ ") -> str:
    return (text + " ").replace(mark, "").rstrip()


JOINERS: dict[str, Step] = {
    "join-bpe": join_bpe, "join-piece": _joining("▁"), "join-char": _joining("__"), "none": str,
    "join-letter": _joining("|"), "join-wordpiece": _joining("_"), "join-eow": _joining("_EOW"),
}  # fmt: skip


def moses(language: str | None, split_dashes: bool = True, escape: bool = True) -> Step:
    from sacremoses import MosesTokenizer

    tokenize = MosesTokenizer(language or "en").tokenize
    return partial(tokenize, aggressive_dash_splits=split_dashes, return_str=True, escape=escape)


def undo_moses(language: str | None) -> Step:
    from sacremoses import MosesDetokenizer

    detokenize = MosesDetokenizer(language or "en").detokenize
    return lambda text: str(detokenize(text.split()))


def bpe(codes: str, vocabulary: str = "", threshold: str = "0", separator: str = "@@") -> Step:
    """subword-nmt's codes or fastBPE's. With a vocabulary, pieces rarer than the threshold are split further."""
    from subword_nmt.apply_bpe import BPE

    rows = [line.split() for line in Path(codes).read_text("utf-8-sig").split("\n") if line.strip()]
    header = " ".join(rows.pop(0)) if rows and rows[0][0] == "#version:" else ""
    if not rows or any(len(row) not in (2, 3) for row in rows):
        raise OptionError(f"{codes} is not a file of BPE codes: each line should hold two pieces")
    if not header:  # fastBPE adds counts; both it and version 0.2 glue the end of a word to its last letter
        header = "#version: 0.1" if any(row[1] == "</w>" for row in rows) else "#version: 0.2"
    known = None
    if vocabulary:
        counted = (line.split() for line in Path(vocabulary).read_text("utf-8-sig").split("\n") if line.strip())
        known = {row[0] for row in counted if int(row[1]) >= int(threshold)}
    merges = io.StringIO("\n".join([header, *(" ".join(row[:2]) for row in rows)]))
    return partial(_segment, BPE(merges, separator=separator, vocab=known))


def _segment(model: Any, text: str) -> str:
    if len(model.cache) > 200_000:  # it would grow with every new word of a long job
        model.cache.clear()
    return " ".join(model.segment_tokens(text.split()))


def sentencepiece(model: str) -> Step:
    from sentencepiece import SentencePieceProcessor

    processor = SentencePieceProcessor(model_proto=Path(model).read_bytes())
    return lambda text: " ".join(processor.encode(text, out_type=str))


def split_chinese(text: str) -> str:
    import regex

    return " ".join(regex.sub(r"[\p{Han}\u3000-\u303f\uff00-\uffef]", r" \g<0> ", text).split())


def join_chinese(text: str) -> str:
    import regex

    return regex.sub(r"(?<=[\p{Han}\u3000-\u303f\uff00-\uffef]) | (?=[\p{Han}\u3000-\u303f\uff00-\uffef])", "", text)


def _characters(text: str) -> str:
    return " ".join("__" if character == " " else character for character in " ".join(text.split()))


_UNDONE_BY = {
    "moses": "moses", "bpe": "join-bpe", "fastbpe": "join-bpe", "sentencepiece": "join-piece",
    "chinese-chars": "join-chinese", "chars": "join-char",
}  # fmt: skip


def preprocessor(step: str | Step, language: str | None) -> Step:
    """From a function, or from a name with its arguments after colons."""
    if callable(step):
        return step
    name, *arguments = re.split(r":(?![\\])", str(step))  # a colon in C:\ is part of a path
    makers: dict[str, Callable[..., Step]] = {
        "moses": lambda chosen=language: moses(chosen), "bpe": bpe, "fastbpe": bpe, "sentencepiece": sentencepiece,
        "chinese-chars": lambda: split_chinese, "chars": lambda: _characters,
    }  # fmt: skip
    try:
        return makers[name](*arguments)
    except (KeyError, TypeError):
        forms = "moses[:LANGUAGE], [fast]bpe:CODES[:VOCABULARY:THRESHOLD], sentencepiece:MODEL, chinese-chars, chars"
        raise OptionError(f"preprocess: {step!r} is none of {forms}") from None


def postprocessor(step: str | Step, language: str | None) -> Step:
    if callable(step):
        return step
    name, _, chosen = str(step).partition(":")
    if name == "moses":
        return undo_moses(chosen or language)
    known = JOINERS | {"join-chinese": join_chinese}
    if name not in known:
        raise OptionError(f"postprocess: {step!r} is none of moses[:LANGUAGE], {', '.join(known)}")
    return known[name]


def undoing(steps: Sequence[str | Step]) -> list[str]:
    """The post-processors for these steps. A function of the user's own has none."""
    return [_UNDONE_BY[step.partition(":")[0]] for step in reversed(steps) if isinstance(step, str)]


def chain(steps: Sequence[Step]) -> Step:
    def run(text: str) -> str:
        for step in steps:
            text = step(text)
        return text

    return run
