"""Run the GPU tests, then time translation against CTranslate2 and transformers on the same device.

Every engine goes from text to text with the same model, beam and length limit. Each is tried at
several batch sizes, after a run that warms it up, and its best is reported.
"""

import argparse
import gc
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import kokanee
from kokanee.backends.choice import open_backend

ROOT = Path(__file__).resolve().parents[1]
NEWSTEST = Path(__file__).resolve().parents[2] / "shared" / "data" / "wmt" / "newstest2014.en-de"
MOST_TOKENS = 256
TARGETS = {"CTranslate2": 2, "transformers": 10}  # times as fast, on a GPU


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--device", default="cuda", help="cuda or cuda:N; torch-cpu or cpu to try the script")
    parser.add_argument("--model", default="google-t5/t5-small", help="a Hugging Face name or folder")
    parser.add_argument("--prompt", default="translate English to German: ", help="put before each line")
    parser.add_argument("--source", type=Path, default=f"{NEWSTEST}.en", help="one sentence per line")
    parser.add_argument("--reference", type=Path, default=f"{NEWSTEST}.de", help="for BLEU")
    parser.add_argument("--lines", type=int, help="use only the first lines")
    parser.add_argument("--beam", type=int, default=4, help="beam width")
    parser.add_argument("--batches", type=int, nargs="+", default=[64, 256, 512], help="sentences at a time")
    parser.add_argument("--skip-tests", action="store_true", help="only run the benchmark")
    return parser.parse_args()


def kokanee_runs(args, precision):
    for batch in args.batches:
        with kokanee.load(args.model, device=args.device, precision=precision, batch_rows=batch * args.beam) as model:

            def run(texts):
                results = model.generate(texts, beam=args.beam, max_length=MOST_TOKENS, max_length_ratio=0)
                return [result.text for result in results]

            yield batch, run


def ctranslate2_runs(args, precision):
    import ctranslate2
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    kind, _, index = args.peer_device.partition(":")
    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(args.model).convert(folder, force=True)
        translator = ctranslate2.Translator(folder, kind, device_index=int(index or 0), compute_type=precision)

    def run(batch, texts):
        tokens = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(texts).input_ids]
        results = translator.translate_batch(
            tokens, max_batch_size=batch, beam_size=args.beam, max_decoding_length=MOST_TOKENS
        )
        ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return tokenizer.batch_decode(ids, skip_special_tokens=True)

    yield from ((batch, partial(run, batch)) for batch in args.batches)


def transformers_runs(args, precision):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    model = AutoModelForSeq2SeqLM.from_pretrained(args.model, dtype=precision).to(args.peer_device).eval()
    stop = {"early_stopping": True} if args.beam > 1 else {}

    def run(batch, texts):
        order, found = sorted(range(len(texts)), key=lambda line: len(texts[line])), {}
        for first in range(0, len(order), batch):
            lines = order[first : first + batch]
            inputs = tokenizer([texts[line] for line in lines], padding=True, return_tensors="pt").to(model.device)
            ids = model.generate(**inputs, num_beams=args.beam, max_new_tokens=MOST_TOKENS, **stop)
            found.update(zip(lines, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True))
        return [found[line] for line in range(len(texts))]

    yield from ((batch, partial(run, batch)) for batch in args.batches)


def fastest(runs, texts):
    """(sentences per second, batch size, output). A batch size that does not fit in memory is left out."""
    timed = []
    for batch, run in runs:
        try:
            run(texts[: 2 * batch])
            start = time.perf_counter()
            output = run(texts)
        except (MemoryError, RuntimeError) as error:
            if "out of memory" not in str(error):
                raise
            print(f"Batches of {batch} do not fit in memory.", file=sys.stderr)
        else:
            timed.append((len(texts) / (time.perf_counter() - start), batch, output))
    return max(timed, default=None)


def benchmark(args):
    import torch
    from sacrebleu import corpus_bleu

    sources, references = (
        path.read_text("utf-8").removesuffix("\n").split("\n")[: args.lines] for path in (args.source, args.reference)
    )
    on_gpu = args.device.startswith("cuda")
    args.peer_device = args.device if on_gpu else "cpu"
    engines = [
        ("Kokanee", kokanee_runs, ["bfloat16", "float16", "float32"]),
        ("CTranslate2", ctranslate2_runs, ["float16"]),
        ("transformers", transformers_runs, ["bfloat16"]),
    ]
    hardware = torch.cuda.get_device_name(args.device) if on_gpu else args.device
    print(f"\n{args.model}, {len(sources)} lines, beam {args.beam}, {hardware}, PyTorch {torch.__version__}\n")
    print("| Engine | Precision | Batch | Sentences/s | BLEU |\n|---|---|---|---|---|")
    speeds = {}  # of each engine's first precision
    for name, runs, precisions in engines:
        for precision in precisions if on_gpu else ["float32"]:
            if best := fastest(runs(args, precision), [args.prompt + source for source in sources]):
                speed, batch, output = best
                speeds.setdefault(name, speed)
                bleu = corpus_bleu(output, [references]).score
                print(f"| {name} | {precision} | {batch} | {speed:.1f} | {bleu:.2f} |", flush=True)
            gc.collect()
            torch.cuda.empty_cache()
    print()
    for name, target in TARGETS.items():
        if {name, "Kokanee"} <= speeds.keys():
            print(f"Kokanee runs at {speeds['Kokanee'] / speeds[name]:.2f}x {name}; the target on a GPU is {target}x.")


def main():
    args = parse()
    if args.device == "auto":
        sys.exit("--device must name one device, so that every engine runs on it")
    try:
        open_backend(args.device, None, 1)  # or the GPU tests would be skipped, and pass
    except kokanee.KokaneeError as error:
        sys.exit(str(error))
    for path in args.source, args.reference:
        if not path.is_file():
            sys.exit(f"{path} is missing: give --source and --reference")
    if not args.skip_tests:
        tests = sorted(ROOT.glob("tests/test_torch*.py"))
        if subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], cwd=ROOT).returncode:
            sys.exit("The tests failed, so nothing was timed.")
    benchmark(args)


if __name__ == "__main__":
    main()
