"""Kokanee against CTranslate2 int8, text to text, each in turn in a process of its own.

    python benchmarks/race.py [--tune] [WORKLOAD ...]

CTranslate2 runs with each setting listed for the workload, and its best counts. --tune tries a wider grid.
"""

import json
import math
import sys
from dataclasses import dataclass, field
from pathlib import Path

from common import T5_SMALL, THREADS, WORK, bleu, describe_machine, in_child, lines, table, test_set, timed
from shapes import SHAPES, folder_of

FULL = {"prune": math.inf}
FORCED = 32  # output tokens for random weights
HELD_TO_AVX2 = {
    "NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c",
    "CT2_FORCE_CPU_ISA": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}  # fmt: skip
LANGUAGES = {"de": "German", "fr": "French", "ro": "Romanian"}


@dataclass
class Workload:
    data: str = "newstest2014.en-de"
    count: int | None = None
    model: str = T5_SMALL
    ours: dict = field(default_factory=dict)
    theirs: dict = field(default_factory=lambda: {"beam_size": 4})
    settings: tuple = ((THREADS, 1, 32),)  # CTranslate2's inter_threads, intra_threads and batch size
    one_at_a_time: bool = False
    environment: dict = field(default_factory=dict)


WORKLOADS = {
    "beam": Workload(ours=FULL),
    "defaults": Workload(),
    "greedy": Workload(ours={"beam": 1}, theirs={"beam_size": 1}, settings=((THREADS, 1, 64),)),
    "single": Workload(count=60, ours=FULL, settings=((1, 1, 1), (1, THREADS, 1)), one_at_a_time=True),
    "sampling": Workload(count=1000, ours={"samples": 1, "top_k": 10, "seed": 0},
     theirs={"beam_size": 1, "sampling_topk": 10}, settings=((THREADS, 1, 64),)),
    "newstest2016": Workload("newstest2016.en-de", 600),
    "french": Workload("newstest2014.en-fr", 600),
    "romanian": Workload("newstest2016.en-ro", 600),
    "paragraphs": Workload("generaltest2023.en-de", 150, ours={"split": True}),
    "flan-base": Workload(count=100, model="google/flan-t5-base", ours=FULL, settings=((THREADS, 1, 16),)),
    "bart-cnn": Workload("cnndm", 8, "facebook/bart-large-cnn", settings=((THREADS, 1, 4),)),
    "opus-shape": Workload(count=256, model="opus-shape"),
    "nllb-shape": Workload(count=48, model="nllb-shape", settings=((THREADS, 1, 24),)),
    "avx2": Workload(count=300, ours=FULL, environment=HELD_TO_AVX2),
}  # fmt: skip
GRID = [(THREADS, 1, size) for size in (8, 16, 32, 64, 128)] + [(1, THREADS, size) for size in (16, 64)]


def texts_of(work):
    if work.data == "cnndm":
        return [lines(f"data/cnndm/sample.{side}", work.count) for side in ("source", "target")]
    return test_set(work.data, work.count)


def kokanee_runner(work):
    import kokanee

    model = kokanee.load(folder_of(work.model), threads=THREADS)
    if work.model in SHAPES:
        options = {"beam": 4, "min_length": FORCED, "max_length": FORCED}
    elif work.data == "cnndm":
        options = {"truncate": True}
    else:
        options = {"target": work.data[-2:], "split": False} | work.ours
    task = model.translate if "target" in options else model.generate
    return lambda texts: [result.text for result in task(texts, **options)]


def converted(model):
    folder = WORK / f"{Path(model).name}-ct2"
    if not folder.exists():
        import ctranslate2

        ctranslate2.converters.TransformersConverter(folder_of(model)).convert(str(folder), quantization="int8")
    return str(folder)


def peer_tokenizer(work):
    """(text to pieces, pieces to text), without transformers, whose import would count in the peer's memory."""
    import sentencepiece
    import tokenizers
    from huggingface_hub import hf_hub_download

    if work.data == "cnndm":
        bpe = tokenizers.Tokenizer.from_file(hf_hub_download(work.model, "tokenizer.json"))
        bpe.enable_truncation(1024)
        return (lambda text: bpe.encode(text).tokens), (lambda pieces: bpe.decode(list(map(bpe.token_to_id, pieces))))
    model = sentencepiece.SentencePieceProcessor(model_file=hf_hub_download(T5_SMALL, "spiece.model"))
    prompt = "" if work.model in SHAPES else f"translate English to {LANGUAGES[work.data[-2:]]}: "
    return (lambda text: [*model.encode(prompt + text, out_type=str), "</s>"]), model.decode


def peer_runner(work, inter, intra, batch):
    sys.modules["torch"] = sys.modules["transformers"] = None  # only its converters need them
    import ctranslate2
    import sentencex

    peer = ctranslate2.Translator(converted(work.model), compute_type="int8", inter_threads=inter, intra_threads=intra)
    (encode, decode), options = peer_tokenizer(work), work.theirs
    if work.model in SHAPES:
        options = options | {"min_decoding_length": FORCED, "max_decoding_length": FORCED}
    if work.data == "cnndm":  # the checkpoint's own settings
        options = options | {
            "min_decoding_length": 55,
            "max_decoding_length": 141,
            "length_penalty": 2,
            "no_repeat_ngram_size": 3,
        }

    def run(texts):
        parts = [sentencex.segment("en", text) if work.ours.get("split") else [text] for text in texts]
        found = iter(
            peer.translate_batch([encode(part) for group in parts for part in group], max_batch_size=batch, **options)
        )
        return [" ".join(decode(next(found).hypotheses[0]) for _ in group) for group in parts]

    return run


def child(name, role, *settings):
    work = WORKLOADS[name]
    if role == "prepare":
        converted(work.model)
        kokanee_runner(work)
        return {}
    run, sources = peer_runner(work, *map(int, settings)) if settings else kokanee_runner(work), texts_of(work)[0]
    run(["Warm up."])
    seconds, outputs = timed(lambda: [run([text])[0] for text in sources] if work.one_at_a_time else run(sources))
    return {"speed": len(sources) / seconds, "outputs": outputs}


def race(names, tune):
    peers, results = {}, {}
    for name in names:
        work = WORKLOADS[name]
        in_child(__file__, "--child", name, "prepare", environment=work.environment)
        key = repr((work.data, work.count, work.model, work.theirs, work.one_at_a_time, work.environment))
        if key not in peers:
            grid = ([(1, 1, 1), (1, THREADS, 1)] if work.one_at_a_time else GRID) if tune else work.settings
            runs = [
                in_child(__file__, "--child", name, "peer", *s, environment=work.environment) | {"settings": s}
                for s in grid
            ]
            peers[key] = max(runs, key=lambda run: run["speed"])
        results[name] = in_child(__file__, "--child", name, "ours", environment=work.environment), peers[key]
        print(f"{name}: {results[name][0]['speed'] / peers[key]['speed']:.2f}x", file=sys.stderr, flush=True)
    return results


def main(arguments):
    results = race([name for name in arguments if name != "--tune"] or list(WORKLOADS), "--tune" in arguments)
    describe_machine()
    rows = []
    for name, (ours, theirs) in results.items():
        references = texts_of(WORKLOADS[name])[1]
        quality = (
            "" if name in SHAPES else " / ".join(f"{bleu(run['outputs'], references):.2f}" for run in (ours, theirs))
        )
        speeds = (f"{run['speed']:.3g}" for run in (ours, theirs))
        memory = f"{ours['megabytes']:.0f} / {theirs['megabytes']:.0f}"
        rows.append(
            [
                name,
                len(references),
                *speeds,
                f"{ours['speed'] / theirs['speed']:.2f}x",
                quality,
                memory,
                theirs["settings"],
            ]
        )
    table(["Workload", "Inputs", "Kokanee /s", "CTranslate2 /s", "Ratio", "BLEU", "Peak MB", "Its settings"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(child(*sys.argv[2:])))
    else:
        main(sys.argv[1:])
