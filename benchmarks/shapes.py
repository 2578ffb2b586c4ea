"""Full-size checkpoints with random weights, for families whose released weights are not at hand."""

import json
import shutil

from common import T5_SMALL, WORK

SHAPES = {
    "opus-shape": (
        "Marian",
        {"vocab_size": 58_101, "d_model": 512, "layers": 6, "attention_heads": 8, "ffn_dim": 2048},
    ),
    "nllb-shape": (
        "M2M100",
        {"vocab_size": 256_206, "d_model": 1024, "layers": 12, "attention_heads": 16, "ffn_dim": 4096},
    ),
}


def folder_of(name):
    """They borrow T5's SentencePiece model, so that both engines do real tokenizing."""
    folder = WORK / name
    if name not in SHAPES or (folder / "model.safetensors").exists():
        return str(folder) if name in SHAPES else name
    import sentencepiece
    import transformers
    from huggingface_hub import hf_hub_download

    kind, shape = SHAPES[name]
    folder.mkdir(parents=True, exist_ok=True)
    model = hf_hub_download(T5_SMALL, "spiece.model")
    processor = sentencepiece.SentencePieceProcessor(model_file=model)
    pieces = processor.id_to_piece(list(range(3, len(processor))))
    sizes = {
        f"{side}_{key}": shape[key]
        for side in ("encoder", "decoder")
        for key in ("layers", "attention_heads", "ffn_dim")
    }
    sizes |= {"vocab_size": shape["vocab_size"], "d_model": shape["d_model"], "scale_embedding": True}
    first, last, tags = (
        (["</s>", "<unk>"], ["<pad>"], 0) if kind == "Marian" else (["<s>", "<pad>", "</s>", "<unk>"], [], 108)
    )
    fillers = [f"▁w{n}" for n in range(shape["vocab_size"] - len(first + pieces + last) - tags)]
    (folder / "vocab.json").write_text(
        json.dumps({token: id for id, token in enumerate(first + pieces + fillers + last)})
    )
    if kind == "Marian":
        files = [shutil.copyfile(model, folder / name) for name in ("source.spm", "target.spm")]
        tokenizer, pad = (
            transformers.MarianTokenizer(*map(str, files), str(folder / "vocab.json")),
            shape["vocab_size"] - 1,
        )
        ids = {"pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": 0, "forced_eos_token_id": 0}
        network = transformers.MarianMTModel(transformers.MarianConfig(activation_function="swish", **ids, **sizes))
    else:
        tokenizer = transformers.M2M100Tokenizer(str(folder / "vocab.json"), model, num_madeup_words=tags)
        network = transformers.M2M100ForConditionalGeneration(transformers.M2M100Config(**sizes))
    tokenizer.save_pretrained(folder)
    network.half().save_pretrained(folder)
    return str(folder)
