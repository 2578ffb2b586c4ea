"""What each feature costs, with T5-small on two threads: python benchmarks/features.py [NAME ...]"""

import json
import math
import random
import re
import subprocess
import sys
from functools import partial

from common import SHARED, T5_SMALL, THREADS, WORK, bleu, describe_machine, lines, table, test_set, timed

import kokanee
from kokanee import Phrases, Request, Term

GERMAN = {"target": "de", "split": False}


def load(model=T5_SMALL, **runtime):
    loaded = kokanee.load(model, **{"threads": THREADS} | runtime)
    loaded.translate(["Warm up.", "And again."], target="de")
    return loaded


def compare(references, runs):
    """Each run's time against the first's."""
    rows, base = [], None
    for name, run in runs.items():
        seconds, results = timed(run)
        base = base or seconds
        rows.append([name, f"{seconds:.2f}", f"{seconds / base:.2f}", f"{bleu(results, references):.2f}"])
    table(["Run", "Seconds", "Relative", "BLEU"], rows)


def pruning():
    """Choosing the default, on the tuning set."""
    model, (sources, references) = load(), test_set("newstest2013.en-de")
    settings = [{"prune": math.inf}, {}, {"prune": 0.7}]
    compare(references, {str(s or "default"): lambda s=s: model.translate(sources, **GERMAN, **s) for s in settings})


def precision():
    sources, references = test_set("newstest2014.en-de")
    for name in T5_SMALL, "google/flan-t5-small":
        print(name)
        models = {kind: load(name, precision=kind) for kind in ("float32", "int8")}
        compare(references, {kind: partial(model.translate, sources, **GERMAN) for kind, model in models.items()})


def widths():
    """Fixed against variable width, with and without refill."""
    (sources, references), rows = test_set("newstest2014.en-de", 100), []
    for beam in 5, 10, 50:
        for name, prune in ("fixed", math.inf), ("variable", None):
            for refill in False, True:
                model = load(refill=refill, batch_rows=max(96, 4 * beam))
                before = model.counters
                seconds, results = timed(model.translate, sources, beam=beam, prune=prune, **GERMAN)
                work = model.counters.steps - before.steps, model.counters.rows - before.rows
                rows.append(
                    [beam, name, "yes" if refill else "no", f"{seconds:.2f}", *work, f"{bleu(results, references):.2f}"]
                )
    table(["Beam", "Width", "Refill", "Seconds", "Steps", "Rows", "BLEU"], rows)


def terms():
    model, rows = load(), list(map(json.loads, lines("data/terminology/iate.414.jsonl")))

    def run(with_terms, with_source=False, **options):
        wanted = [[Term(target, source if with_source else None) for source, target in row["terms"]] for row in rows]
        results = model.translate(
            [Request(r["src"], require=w * with_terms) for r, w in zip(rows, wanted, strict=True)], **GERMAN, **options
        )
        found = [
            bool(re.search(rf"(?<!\w){re.escape(t.forms[0])}(?!\w)", r.text))
            for r, w in zip(results, wanted, strict=True)
            for t in w
        ]
        print(f"{sum(found)} of {len(found)} terms")
        return results

    runs = {
        "no terms, full width": lambda: run(False, prune=math.inf),
        "terms": lambda: run(True),
        "terms with their source words": lambda: run(True, True),
        "terms, prune=inf": lambda: run(True, prune=math.inf),
    }
    compare([row["ref"] for row in rows], runs)


def entities():
    import torch
    import transformers

    model, names = load(), lines("data/entities/yago3-10.titles.txt")
    prompts = [f"translate English to German: {name}" for name in names[::300]]
    reading, listed = timed(Phrases, names)
    building = reading + timed(model.generate, "x", allowed=listed)[0]
    seconds, results = timed(model.generate, prompts, allowed=listed, beam=4)
    assert {result.text for result in results} <= set(listed.texts)

    torch.set_num_threads(THREADS)
    tokenizer, peer = (
        transformers.AutoTokenizer.from_pretrained(T5_SMALL),
        transformers.AutoModelForSeq2SeqLM.from_pretrained(T5_SMALL),
    )
    trie = {}
    for ids in tokenizer(names).input_ids:
        node = trie
        for token in ids:
            node = node.setdefault(token, {})

    def allowed(_, tokens):
        node = trie
        for token in tokens[1:].tolist():
            node = node.get(token, {})
        return list(node) or [0]

    batch = tokenizer(prompts[:32], return_tensors="pt", padding=True)
    theirs = 32 / timed(peer.generate, **batch, num_beams=4, max_new_tokens=64, prefix_allowed_tokens_fn=allowed)[0]
    ours = len(prompts) / seconds
    print(
        f"{len(names)} names built in {building:.2f} s;",
        f"{ours:.0f} inputs/s against transformers' {theirs:.1f}: {ours / theirs:.1f}x",
    )


def lists():
    """Large avoid lists and glossaries that the text does not match. Building them is in the time."""
    model, (sources, references), draw = load(), test_set("newstest2014.en-de"), random.Random(0)
    words = sorted({word for line in lines("data/multi30k/train.de") for word in re.findall(r"\w{4,}", line)})
    phrases = [" ".join(draw.sample(words, 2)) for _ in range(100_000)]
    (path := WORK / "glossary.tsv").write_text("".join(f"{phrase}\t{phrase[::-1]}\n" for phrase in phrases))
    options = {
        "plain": {},
        "10,000 avoided phrases": {"avoid": phrases[:10_000]},
        "100,000 glossary entries": {"glossary": path},
    }
    compare(references, {name: lambda o=o: model.translate(sources, **GERMAN, **o) for name, o in options.items()})


def documents():
    model = load()
    for name, count in ("generaltest2023.en-de", 100), ("newstest2014.en-de", None):
        sources, references = test_set(name, count)
        print(name)
        compare(
            references,
            {f"split={s}": lambda s=s, t=sources: model.translate(t, target="de", split=s) for s in (False, True)},
        )


def shortlist():
    """Built from the model's own translations of other text."""
    if not (path := WORK / "t5-de.npz").exists():
        text = "\n".join(
            line
            for name in ("newstest2013.en-de", "newstest2016.en-de", "newstest2016.en-ro", "generaltest2023.en-de")
            for line in test_set(name)[0]
        )
        subprocess.run(
            [sys.executable, "-m", "kokanee", "shortlist", "-m", T5_SMALL, "--to", "de", "-o", path],
            input=text.encode(),
            check=True,
        )
    model, (sources, references) = load(shortlists={"de": path}), test_set("newstest2014.en-de")
    for search in {}, {"prune": math.inf}:
        print(search or "defaults")
        run = partial(model.translate, sources, **GERMAN, **search)
        compare(references, {name: partial(run, shortlist=name) for name in ("none", "de")})


def ensemble():
    sources, references = test_set("newstest2014.en-de", 400)
    models = {"one model": load(), "two": load([T5_SMALL] * 2)}
    compare(
        references, {name: lambda m=m: m.translate(sources, prune=math.inf, **GERMAN) for name, m in models.items()}
    )
    folder, sources, references = SHARED / "models/fairseq", lines("models/test.bpe.en"), lines("models/test.bpe.de")
    models = {
        "one fairseq model": kokanee.load(folder / "last.pt"),
        "two": kokanee.load([folder / "last.pt", folder / "epoch6.pt"]),
    }
    compare(references, {name: lambda m=m: m.generate(sources) for name, m in models.items()})


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    describe_machine()
    everything = precision, pruning, widths, terms, entities, lists, documents, shortlist, ensemble
    for measurement in (each for each in everything if each.__name__ in sys.argv[1:] or not sys.argv[1:]):
        print(f"\n## {measurement.__name__}\n", flush=True)
        measurement()
