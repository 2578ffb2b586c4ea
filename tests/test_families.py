"""Each family against transformers, tokenizer included."""

import json
import re
import shutil

import numpy as np
import pytest
import tiny
from tiny import SENTENCES

import kokanee

SEARCHES = [
    ({"num_beams": 1}, {"beam": 1}),
    ({"num_beams": 4, "num_return_sequences": 3}, {"beam": 4, "nbest": 3}),
    (
        {"num_beams": 3, "early_stopping": True, "length_penalty": 2.0, "repetition_penalty": 1.3, "min_new_tokens": 5},
        {"beam": 3, "stop": "transformers-early", "length_penalty": 2, "repetition_penalty": 1.3, "min_length": 5},
    ),
    ({"num_beams": 2, "early_stopping": "never", "no_repeat_ngram_size": 2},
     {"beam": 2, "stop": "transformers-never", "no_repeat_ngram_size": 2}),
    ({"num_beams": 1, "repetition_penalty": 1.5}, {"beam": 1, "repetition_penalty": 1.5}),
]  # fmt: skip


def assert_same(model, folder, texts, theirs, ours, limit):
    expected = tiny.reference_tokens(folder, texts, limit, **theirs)
    for result, (source, rows, text, scores) in zip(
        model.generate(texts, max_length=limit, **ours), expected, strict=True
    ):
        assert result.source_tokens == source
        assert [found.tokens for found in result.hypotheses] == rows
        assert result.text.split() == re.sub("__[a-z]+__", "", text).split()  # it shows M2M100's tags
        assert scores is None or [found.score for found in result.hypotheses] == pytest.approx(scores, abs=1e-3)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_float32_equals_transformers(saved, family):
    with kokanee.load(saved(family), precision="float32") as model:
        for theirs, ours in SEARCHES:
            assert_same(model, saved(family), [*SENTENCES[::2], " ".join(SENTENCES[:3]), "Ünknown ☃"], theirs, ours, 24)


def test_released_t5_equals_transformers():
    texts = ["translate English to German: " + text for text in SENTENCES[:4]]
    with kokanee.load(tiny.T5_SMALL, precision="float32") as model:
        for theirs, ours in SEARCHES[:3]:
            assert_same(model, tiny.T5_SMALL, texts, theirs, ours, 40)


@pytest.mark.parametrize("family", ["t5", "flan", "bart", "marian"])
def test_int8_scores_stay_close_to_float32(saved, family):
    scores = []
    for precision in "float32", "int8":
        with kokanee.load(saved(family), precision=precision) as model:
            results = model.generate(SENTENCES, prefix=list(range(12, 32)), max_length=22)
            scores.append(np.array([result.hypotheses[0].token_scores[:20] for result in results]))
    assert 0 < np.abs(scores[0] - scores[1]).mean() < 0.15


def test_soft_alignment_is_the_mean_attention_of_transformers(saved):
    import torch
    import transformers

    with kokanee.load(saved("bart"), precision="float32") as model:
        result = model.generate(SENTENCES[1], beam=3, max_length=9, alignment="soft")
        hard = model.generate(SENTENCES[1], beam=3, max_length=9, alignment="hard").hypotheses[0].alignment
    best = result.hypotheses[0]
    reference = transformers.AutoModelForSeq2SeqLM.from_pretrained(saved("bart"), attn_implementation="eager")
    output = reference(torch.tensor([result.source_tokens]), labels=torch.tensor([best.tokens]), output_attentions=True)
    expected = torch.cat(output.cross_attentions[:2]).mean((0, 1)).detach().numpy()
    np.testing.assert_allclose(best.alignment, expected, atol=1e-4)
    assert hard == (1 + expected[:, 1:-1].argmax(1)).tolist()


@pytest.mark.parametrize("form", ["shards", "zip", "legacy", "bfloat16", "no tokenizer.json"])
@pytest.mark.parametrize("family", ["t5", "bart"])
def test_other_ways_of_saving_give_the_same_result(saved, tmp_path, family, form):
    import torch
    import transformers

    original = transformers.AutoModelForSeq2SeqLM.from_pretrained(saved(family)).bfloat16().float()
    folders = [shutil.copytree(saved(family), tmp_path / name) for name in ("plain", "other")]
    original.save_pretrained(folders[0])
    (folders[1] / "model.safetensors").unlink()
    if form in ("zip", "legacy"):
        torch.save(
            original.state_dict(), folders[1] / "pytorch_model.bin", _use_new_zipfile_serialization=form == "zip"
        )
    else:
        original = original.bfloat16() if form == "bfloat16" else original
        original.save_pretrained(folders[1], max_shard_size="30KB" if form == "shards" else "1GB")
    if form == "no tokenizer.json":
        (folders[1] / "tokenizer.json").unlink()
    plain, other = (kokanee.load(folder).generate(SENTENCES[:3], max_length=9) for folder in folders)
    assert [result.hypotheses[0].token_scores for result in plain] == [
        result.hypotheses[0].token_scores for result in other
    ]


def test_marian_languages(saved):
    with kokanee.load(saved("marian-multi")) as model:
        tags = json.loads((saved("marian-multi") / "vocab.json").read_text())
        for name, tag in ("French", ">>fr<<"), ("ES", ">>spa<<"), ("es-MX", ">>spa<<"), ("spa", ">>spa<<"):
            assert model.translate("Good morning", target=name).source_tokens[0] == tags[tag]
        with pytest.raises(kokanee.OptionError, match="has en to es, fr"):
            model.translate("Good morning", target="de")
    with kokanee.load(saved("marian")) as model:
        assert model.translate("Good morning") == model.translate("Good morning", source="English", target="deu")
        with pytest.raises(kokanee.OptionError, match="no source language 'de'"):
            model.translate("Guten Morgen", source="de", target="en")


@pytest.mark.parametrize(
    ("family", "source", "targets"),
    [("m2m100", "ro", ["de", "zh"]), ("nllb", "ron_Latn", ["deu_Latn", "zho_Hans"]),
     ("mbart", "ro_RO", ["de_DE", "zh_CN"]), ("mbart50", "ro_RO", ["de_DE", "zh_CN"])],
)  # fmt: skip
def test_a_target_language_per_request(saved, family, source, targets):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(saved(family), src_lang=source)
    reference = transformers.AutoModelForSeq2SeqLM.from_pretrained(saved(family))
    with kokanee.load(saved(family), precision="float32") as model:
        requests = [kokanee.Request(SENTENCES[1], target=name) for name in ("German", "zh")]
        results = model.generate(requests, source="Romanian", max_length=9, beam=1)
        with pytest.raises(kokanee.OptionError, match="no target language 'Klingon'"):
            model.translate("Good morning", source="en", target="Klingon")
    inputs = tokenizer(SENTENCES[1], return_tensors="pt")
    for result, target in zip(results, targets, strict=True):
        tag = tokenizer.convert_tokens_to_ids(f"__{target}__" if family == "m2m100" else target)
        forced = {"decoder_start_token_id" if family == "mbart" else "forced_bos_token_id": tag}
        assert result.source_tokens == inputs.input_ids[0].tolist()
        assert result.hypotheses[0].tokens == reference.generate(**inputs, max_new_tokens=9, **forced)[0, 1:].tolist()


@pytest.mark.parametrize("family", ["pegasus", "mbart", "mbart50"])
def test_sentencepiece_alone_gives_the_same_ids(saved, tmp_path, family):
    folder = shutil.copytree(saved(family), tmp_path / family)
    (folder / "tokenizer.json").unlink()
    languages = {} if family == "pegasus" else {"source": "ro", "target": "de"}
    with_json, without = (
        kokanee.load(f).generate(SENTENCES, max_length=3, **languages) for f in (saved(family), folder)
    )
    assert [result.source_tokens for result in with_json] == [result.source_tokens for result in without]


@pytest.mark.parametrize("beam", [1, 3])
def test_gpt2_continues_and_scores_as_transformers_does(saved, beam):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(saved("gpt2"))
    reference = transformers.AutoModelForCausalLM.from_pretrained(saved("gpt2"))
    texts = ["A", *SENTENCES[-2:]]
    with kokanee.load(saved("gpt2"), precision="float32") as model:
        for text, result, scored in zip(
            texts, model.generate(texts, beam=beam, max_length=20), model.score(texts), strict=True
        ):
            ids = tokenizer(text, return_tensors="pt").input_ids
            expected = reference.generate(ids, num_beams=beam, max_new_tokens=20, pad_token_id=0)[0, ids.shape[1] :]
            assert result.hypotheses[0].tokens == expected.tolist()
            whole = tokenizer("<|endoftext|>" + text, return_tensors="pt").input_ids
            assert scored.score / ids.shape[1] == pytest.approx(-reference(whole, labels=whole).loss.item(), abs=1e-4)
