"""Scoring beside CTranslate2's `score_batch`: T5-small in int8 on newstest2014, from text to totals.

python benchmarks/scoring.py --search 400   # try CTranslate2's settings on 400 pairs
python benchmarks/scoring.py --batch 128 --inter 2
"""

import argparse
import itertools
import statistics
import time
from pathlib import Path

import ctranslate2
import sentencepiece

import kokanee
from kokanee.checkpoints.hub import locate
from kokanee.paths import cache_folder

DATA = Path(__file__).parents[2] / "shared" / "data" / "wmt"
MODEL, PROMPT, THREADS = "google-t5/t5-small", "translate English to German: ", 2


def converted_model():
    folder = cache_folder() / "benchmarks" / "t5-small-ctranslate2-int8"
    if not (folder / "model.bin").exists():
        converter = ctranslate2.converters.TransformersConverter(str(locate(MODEL)))
        converter.convert(str(folder), quantization="int8", force=True)
    return str(folder)


def rival(inter_threads, batch_tokens):
    """Its batches are sorted by length over the whole corpus, which is its best case."""
    translator = ctranslate2.Translator(
        converted_model(), compute_type="int8", inter_threads=inter_threads, intra_threads=THREADS // inter_threads
    )
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(locate(MODEL) / "spiece.model"))

    def score(sources, targets):
        inputs = [[*tokens, "</s>"] for tokens in pieces.encode([PROMPT + text for text in sources], out_type=str)]
        outputs = pieces.encode(targets, out_type=str)
        results = translator.score_batch(inputs, outputs, max_batch_size=batch_tokens, batch_type="tokens")
        return [sum(result.log_probs) for result in results]

    return score


def timed(score, sources, targets):
    score(sources[:16], targets[:16])
    started = time.perf_counter()
    totals = score(sources, targets)
    return len(sources) / (time.perf_counter() - started), totals


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--search", type=int, metavar="PAIRS")
    parser.add_argument("--batch", type=int, default=128, help="CTranslate2's batch, in tokens")
    parser.add_argument("--inter", type=int, default=2, choices=[1, 2], help="CTranslate2's inter_threads")
    parser.add_argument("--runs", type=int, default=1)
    given = parser.parse_args()
    sides = [(DATA / f"newstest2014.en-de.{side}").read_text("utf-8").split("\n")[:-1] for side in ("en", "de")]
    if given.search:
        for inter, batch in itertools.product([2, 1], [32, 64, 128, 256, 512]):
            speed, _ = timed(rival(inter, batch), *(side[: given.search] for side in sides))
            print(f"CTranslate2, inter_threads={inter}, {batch} tokens a batch: {speed:.1f} pairs/s", flush=True)
        return

    model, peer = kokanee.load(MODEL, precision="int8", threads=THREADS), rival(given.inter, given.batch)
    for _ in range(given.runs):
        ours, totals = timed(lambda *pairs: [result.score for result in model.score(*pairs, target="de")], *sides)
        theirs, peer_totals = timed(peer, *sides)
        print(f"Kokanee {ours:.1f} pairs/s, CTranslate2 {theirs:.1f} pairs/s: {ours / theirs:.2f}x", flush=True)
    print(f"mean totals: {statistics.mean(totals):.3f} and {statistics.mean(peer_totals):.3f}")


if __name__ == "__main__":
    main()
