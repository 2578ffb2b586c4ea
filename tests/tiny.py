"""Small random checkpoints, saved by transformers, with sizes that fit no vector or tile."""

import io
import itertools
import json

T5_SMALL = "google-t5/t5-small"

SENTENCES = [
    "The house is small.",
    "A grey cat sleeps on the warm roof of the old town hall.",
    "Nobody knows why the ferry left early, but 42 people missed it.",
    "Good morning!",
    "She paid the bill and went home by bus.",
    "Prices rose by 3.5 percent in March, according to the bank.",
    "Where is the key to the garden?",
    "After a long winter the farmers of the valley were glad to see the river rise again, and began to sow.",
]
_GERMAN = ["Das Haus ist klein.", "Die graue Katze schläft auf dem Dach.", "Wo ist der Schlüssel für den Garten?"]

_LAYERS = {
    "d_model": 36, "encoder_layers": 2, "decoder_layers": 3, "encoder_attention_heads": 3,
    "decoder_attention_heads": 2, "encoder_ffn_dim": 70, "decoder_ffn_dim": 50, "max_position_embeddings": 160,
}  # fmt: skip


def sentencepiece_model(path, texts=(*SENTENCES, *_GERMAN), **settings):
    import sentencepiece

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=model, vocab_size=110, hard_vocab_limit=False,
        character_coverage=1.0, minloglevel=2, **settings,
    )  # fmt: skip
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [processor.id_to_piece(id) for id in range(len(processor))]


def _t5(hf, folder, kind="T5", **settings):
    sentencepiece_model(folder / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    tokenizer = hf.T5Tokenizer.from_pretrained(folder, extra_ids=3)
    config = getattr(hf, f"{kind}Config")(
        vocab_size=len(tokenizer) + 5, d_model=40, d_ff=75, num_heads=3, num_layers=2, decoder_start_token_id=0,
        relative_attention_max_distance=20, relative_attention_num_buckets=8, **settings,
    )  # fmt: skip
    return getattr(hf, f"{kind}ForConditionalGeneration")(config), tokenizer


def byte_level_vocabulary(folder, special):
    from tokenizers import ByteLevelBPETokenizer

    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(SENTENCES, vocab_size=330, min_frequency=1, special_tokens=special, show_progress=False)
    trained.save_model(str(folder))


def _bart(hf, folder):
    byte_level_vocabulary(folder, ["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    tokenizer = hf.BartTokenizer.from_pretrained(folder)
    model = hf.BartForConditionalGeneration(hf.BartConfig(vocab_size=len(tokenizer), **_LAYERS))
    model.generation_config.update(forced_bos_token_id=0, no_repeat_ngram_size=2, min_length=4)
    return model, tokenizer


def _marian(hf, folder, tags=()):
    pieces = sentencepiece_model(folder / "source.spm", SENTENCES) + sentencepiece_model(folder / "target.spm")
    tokens = dict.fromkeys(itertools.chain(["</s>", "<unk>", *tags], sorted(set(pieces) - {"<s>"}), ["<pad>"]))
    (folder / "vocab.json").write_text(json.dumps({token: id for id, token in enumerate(tokens)}))
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    tokenizer, pad = (
        hf.MarianTokenizer(*files, source_lang="en", target_lang="ROMANCE" if tags else "de"),
        len(tokens) - 1,
    )
    config = hf.MarianConfig(
        vocab_size=len(tokens), pad_token_id=pad, decoder_start_token_id=pad, eos_token_id=0, forced_eos_token_id=0,
        activation_function="swish", scale_embedding=True, **_LAYERS,
    )  # fmt: skip
    model = hf.MarianMTModel(config)
    model.generation_config.update(bad_words_ids=[[pad], [7], [9, 11]], renormalize_logits=True)
    return model, tokenizer


FAMILIES = {
    "t5": lambda hf, folder: _t5(hf, folder, d_kv=10),
    "flan": lambda hf, folder: _t5(hf, folder, d_kv=80, feed_forward_proj="gated-gelu", num_decoder_layers=1),
    "bart": _bart,
    "marian": _marian,
    "marian-multi": lambda hf, folder: _marian(hf, folder, [">>fr<<", ">>spa<<"]),
}


def save(family, folder):
    import torch
    import transformers

    torch.manual_seed(0)
    model, tokenizer = FAMILIES[family](transformers, folder)
    with torch.no_grad():  # large enough that outputs depend on the input, and with no zero biases
        for name, weight in [*model.named_parameters(), *model.named_buffers()]:
            if weight.is_floating_point() and (weight.requires_grad or "bias" in name):
                spread = 0.15 if "norm" in name or "bias" in name else 1.6 * weight.shape[-1] ** -0.5
                weight.normal_(1.0 if "norm" in name and "weight" in name else 0.0, spread)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def reference_tokens(folder, texts, limit, **settings):
    """What transformers generates for each text, without the start token, and its scores for a beam."""
    import transformers

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for text in texts:
        inputs = tokenizer(text, return_tensors="pt")
        output = model.generate(
            **inputs, max_new_tokens=limit, return_dict_in_generate=True, output_scores=True, **settings
        )
        rows = [row[1:] for row in output.sequences.tolist()]
        end = model.generation_config.eos_token_id
        rows = [row[: row.index(end) + 1] if end in row else row for row in rows]
        scores = output.sequences_scores.tolist() if "sequences_scores" in output else None
        yield inputs.input_ids[0].tolist(), rows, tokenizer.decode(rows[0], skip_special_tokens=True), scores
