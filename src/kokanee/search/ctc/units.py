"""The labels of the emissions' columns."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence

from kokanee.errors import InputError, OptionError
from kokanee.search.ctc.files import FileName, numbered_lines

FAIRSEQ_SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")  # its dictionaries leave them out
_UNWRITTEN = {"<s>", "</s>", "<pad>", "[PAD]"}


class Units:
    """`blank` and `silence`, which separates words, are a column or a label; by default they are found by name."""

    def __init__(self, labels: Iterable[str], blank: int | str | None = None, silence: int | str | None = None) -> None:
        self.labels = tuple(labels)
        if not self.labels or not all(isinstance(label, str) for label in self.labels):
            raise OptionError("the units must be a list of strings, one for each column of the emissions")
        self._exact = {label: column for column, label in enumerate(self.labels)}
        # fairseq's blank is <s> and transformers' is the padding; each lists its own first.
        padding = [label for label in self.labels if label in ("<s>", "<pad>", "[PAD]")]
        self.blank = self._column("blank", blank, ["<ctc_blank>", "<blank>", "", *padding])
        self.silence = self._column("silence", silence, ["<sep>", "|", " ", "</s>"])  # -1: there is none
        if self.blank < 0 or self.blank == self.silence:
            raise OptionError("no unit is the CTC blank: call one <ctc_blank>, or give its column as blank")
        self._exact.pop(self.labels[self.blank], None)
        if self.silence >= 0:
            self._exact.setdefault("|", self.silence)
        self.texts = [  # what each unit writes; a space starts a word
            " " if column == self.silence else "" if label in _UNWRITTEN else label.replace("▁", " ")
            for column, label in enumerate(self.labels)
        ]

    def _column(self, role: str, given: int | str | None, usual: Sequence[str]) -> int:
        if given is None:
            return next((self._exact[label] for label in usual if label in self._exact), -1)
        if isinstance(given, str) and given in self._exact:
            return self._exact[given]
        if isinstance(given, str) or not -len(self.labels) <= given < len(self.labels):
            raise OptionError(f"{role}={given!r} is not one of the {len(self.labels)} units")
        return given % len(self.labels)

    @classmethod
    def read(cls, path: FileName) -> "Units":
        """From a vocab.json, a fairseq dictionary, or a file with one unit on each line."""
        lines = [line for _, line in numbered_lines(path)]
        if os.fspath(path).lower().endswith(".json"):
            try:
                return cls(labels_of(json.loads("".join(lines))))
            except (json.JSONDecodeError, TypeError, AttributeError):
                raise InputError(f"{path} is not a JSON object from units to their columns") from None
        rows = [line.split() for line in lines]
        counted = all(len(row) > 1 and row[1].isdecimal() for row in rows)
        return cls([*FAIRSEQ_SPECIALS * counted, *(row[0] for row in rows)])

    def find(self, label: str) -> int:
        """Its column, in another letter case if need be, or -1."""
        exact = self._exact
        return exact[label] if label in exact else exact.get(label.upper(), exact.get(label.lower(), -1))


def labels_of(columns: Mapping[str, int], size: int = 0) -> list[str]:
    named = {column: label for label, column in columns.items()}
    return [named.get(column, "<unk>") for column in range(size or max(named, default=-1) + 1)]
