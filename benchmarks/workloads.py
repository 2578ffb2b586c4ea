"""What race.py times: the data, the model, and each engine's options."""

import math
from dataclasses import dataclass, field

from common import T5_SMALL, THREADS, lines, test_set

FULL = {"prune": math.inf}
FORCED = 32  # output tokens for random weights
HELD_TO_AVX2 = {
    "NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c",
    "CT2_FORCE_CPU_ISA": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}  # fmt: skip
LANGUAGES = {"de": "German", "fr": "French", "ro": "Romanian"}


def batches(*sizes):
    return tuple((THREADS, 1, size) for size in sizes)


@dataclass
class Workload:
    data: str = "newstest2014.en-de"
    count: int | None = None
    model: str = T5_SMALL
    task: str = "translate"
    ours: dict = field(default_factory=dict)
    theirs: dict = field(default_factory=lambda: {"beam_size": 4})
    settings: tuple = batches(32)  # CTranslate2's inter_threads, intra_threads and batch size
    one_at_a_time: bool = False
    environment: dict = field(default_factory=dict)

    @property
    def target(self):
        return self.data[-2:] if "t5" in self.model else None

    @property
    def prompt(self):
        return f"translate English to {LANGUAGES[self.target]}: " if self.target else ""

    def texts(self):
        if self.data == "cnndm":
            return [lines(f"data/cnndm/sample.{side}", self.count) for side in ("source", "target")]
        return test_set(self.data, self.count)


GREEDY = {"ours": {"beam": 1}, "theirs": {"beam_size": 1}, "settings": batches(64)}
FLAN = {"count": 100, "model": "google/flan-t5-base", "settings": batches(16)}
RANDOM_WEIGHTS = {
    "task": "generate",
    "ours": {"beam": 4, "min_length": FORCED, "max_length": FORCED},
    "theirs": {"beam_size": 4, "min_decoding_length": FORCED, "max_decoding_length": FORCED},
}
BART_CNN = {"beam_size": 4, "min_decoding_length": 55, "max_decoding_length": 141, "length_penalty": 2}

WORKLOADS = {
    "beam": Workload(ours=FULL),
    "defaults": Workload(),
    "greedy": Workload(**GREEDY),
    "greedy-generate": Workload(task="generate", **GREEDY),
    "single": Workload(count=60, ours=FULL, settings=((1, 1, 1), (1, THREADS, 1)), one_at_a_time=True),
    "sampling": Workload(count=1000, ours={"samples": 1, "top_k": 10, "seed": 0},
                         theirs={"beam_size": 1, "sampling_topk": 10}, settings=batches(64)),
    "scoring": Workload(task="score", theirs={"batch_type": "tokens"}, settings=batches(128, 256)),
    "newstest2016": Workload("newstest2016.en-de", 600),
    "french": Workload("newstest2014.en-fr", 600),
    "romanian": Workload("newstest2016.en-ro", 600),
    "paragraphs": Workload("generaltest2023.en-de", 150, ours={"split": True}),
    "flan-base": Workload(**FLAN),
    "flan-base-generate": Workload(task="generate", ours={"beam": 4}, **FLAN),
    "bart-cnn": Workload("cnndm", 8, "facebook/bart-large-cnn", "generate", {"truncate": True},
                         BART_CNN | {"no_repeat_ngram_size": 3}, batches(4)),
    "opus-shape": Workload(count=256, model="opus-shape", **RANDOM_WEIGHTS),
    "nllb-shape": Workload(count=48, model="nllb-shape", settings=batches(24), **RANDOM_WEIGHTS),
    "avx2": Workload(count=300, ours=FULL, environment=HELD_TO_AVX2),
}  # fmt: skip
