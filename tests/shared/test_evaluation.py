"""`evaluate` with released models on real test sets."""

import json
from pathlib import Path

import pytest
import torch
import transformers

from kokanee import Request
from kokanee.evaluation import TestSet, evaluate

pytestmark = pytest.mark.shared
DATA = Path(__file__).parents[3] / "shared" / "data"


@torch.no_grad()
def test_the_perplexity_of_gpt2_equals_transformers():
    name, lines = "openai-community/gpt2", (DATA / "lm" / "wikitext-2.test.txt").read_text("utf-8").splitlines()[:12]
    (row,) = evaluate(name, TestSet(lines), precision="float32", window=256, stride=128).rows
    model, tokenizer = (
        kind.from_pretrained(name) for kind in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
    )
    ids, total, done = tokenizer(tokenizer.bos_token + "\n".join(lines) + "\n", return_tensors="pt").input_ids, 0.0, 1
    for end in [*range(257, ids.shape[1], 128), ids.shape[1]]:
        window = ids[:, end - 257 : end]
        labels = window.masked_fill(torch.arange(end - 257, end) < done, -100)
        total, done = total + model(window, labels=labels).loss.item() * (end - done), end
    assert row.loss == pytest.approx(total / (done - 1), abs=1e-4)


def test_required_terms_raise_term_use(t5):
    cases = list(map(json.loads, (DATA / "terminology" / "iate.414.jsonl").read_text("utf-8").splitlines()))[:40]
    terms = [[target for _, target in case["terms"]] for case in cases]
    free = TestSet([case["src"] for case in cases], name="free", terms=terms)
    told = TestSet([Request(case["src"], require=line) for case, line in zip(cases, terms, strict=True)], name="told")
    without, required = evaluate(t5, [free, told], target="de", latency=0).rows
    assert without.terms_used < required.terms_used == required.terms_wanted == without.terms_wanted
