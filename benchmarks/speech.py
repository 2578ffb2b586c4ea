"""Audio to text on the LibriSpeech clips: time and WER of Kokanee and transformers, after loading and one warm-up.

python benchmarks/speech.py DATA OUT int8 float32 transformers

Each engine's texts and times are kept in OUT, so engines can run in separate calls. Kokanee also saves its emissions.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import soundfile

import kokanee
from kokanee import ctc

MODEL = "facebook/wav2vec2-base-960h"


def references(data):
    return dict(line.split("\t") for line in (data / "librispeech/transcripts.tsv").read_text().splitlines())


def with_transformers(threads):
    import torch
    import transformers

    torch.set_num_threads(threads)
    model = transformers.Wav2Vec2ForCTC.from_pretrained(MODEL).eval()
    processor = transformers.Wav2Vec2Processor.from_pretrained(MODEL)

    @torch.inference_mode()
    def one(path):  # this model takes no attention mask, so padded batches would change its text
        samples, rate = soundfile.read(path, dtype="float32")
        logits = model(**processor(samples, sampling_rate=rate, return_tensors="pt")).logits
        return " ".join(processor.decode(logits[0].argmax(-1)).split())

    return lambda paths: ([one(path) for path in paths], None)


def with_kokanee(precision, threads):
    model = kokanee.load(MODEL, precision=precision, threads=threads)

    def run(paths):
        found = model.transcribe(paths, emissions=True)
        return [each.text for each in found], {Path(each.id).stem: each.emissions for each in found}

    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("engines", nargs="+", choices=["int8", "float32", "transformers"])
    parser.add_argument("--threads", type=int, default=2)
    given = parser.parse_args()
    truth = references(given.data)
    paths = [given.data / f"librispeech/test-other/{name}.flac" for name in truth]
    given.out.mkdir(parents=True, exist_ok=True)
    for engine in given.engines:
        run = with_transformers(given.threads) if engine == "transformers" else with_kokanee(engine, given.threads)
        run(paths[:2])
        started = time.perf_counter()
        texts, emissions = run(paths)
        (given.out / f"{engine}.json").write_text(
            json.dumps({"seconds": time.perf_counter() - started, "texts": texts})
        )
        if emissions:
            np.savez(given.out / f"{engine}.npz", **emissions)

    runs = {path.stem: json.loads(path.read_text()) for path in sorted(given.out.glob("*.json"))}
    for engine, run in runs.items():
        line = f"{engine}: {run['seconds']:.1f} s, WER {ctc.error_rates(list(truth.values()), run['texts']).wer:.2f}"
        if peer := runs.get("transformers"):
            same = sum(ours == theirs for ours, theirs in zip(run["texts"], peer["texts"], strict=True))
            line += f", {peer['seconds'] / run['seconds']:.2f}x transformers, its text on {same} of {len(paths)}"
        print(line)


if __name__ == "__main__":
    main()
