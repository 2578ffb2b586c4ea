"""wav2vec 2.0 with a CTC output layer."""

from kokanee.checkpoints.checkpoint import Checkpoint
from kokanee.checkpoints.hub import weight_files
from kokanee.checkpoints.huggingface import Folder, activation
from kokanee.checkpoints.speech import Renamed, Settings, speech_checkpoint
from kokanee.checkpoints.tensors import Tensors
from kokanee.errors import ModelError
from kokanee.search.ctc.units import Units, labels_of

_FAIRSEQ_NAMES = {
    r"^lm_head": "proj",
    r"(conv_layers\.\d+)\.conv": r"\1.0",
    r"(conv_layers\.\d+)\.layer_norm": r"\1.2",
    r"feature_projection\.layer_norm": "layer_norm",
    r"feature_projection\.projection": "post_extract_proj",
    r"pos_conv_embed\.conv": "pos_conv.0",
    r"parametrizations\.weight\.original0": "weight_g",
    r"parametrizations\.weight\.original1": "weight_v",
    r"\.attention\.": ".self_attn.",
    r"(\.layers\.\d+)\.layer_norm": r"\1.self_attn_layer_norm",
    r"feed_forward\.intermediate_dense": "fc1",
    r"feed_forward\.output_dense": "fc2",
}


def load(folder: Folder) -> Checkpoint:
    config, files = folder.config, weight_files(folder.path)
    if not files:
        raise ModelError("it has no file of weights, such as model.safetensors")
    if config.get("add_adapter") or config.get("adapter_attn_dim"):
        raise ModelError("wav2vec 2.0 models with adapters, such as MMS, are not supported")
    if folder.has("preprocessor_config.json") or not folder.has("processor_config.json"):
        audio = folder.json("preprocessor_config.json")
    else:
        audio = folder.json("processor_config.json")["feature_extractor"]
    settings = Settings(
        sample_rate=audio.get("sampling_rate", 16000),
        variance_floor=1e-7 if audio.get("do_normalize", True) else None,
        strides=config["conv_stride"],
        heads=config["num_attention_heads"],
        norm_first=config.get("do_stable_layer_norm", False),
        activation=activation(config.get("hidden_act", "gelu")),
        convolution_activation=activation(config.get("feat_extract_activation", "gelu")),
        norm_epsilon=config.get("layer_norm_eps", 1e-5),
    )
    tensors = Renamed(Tensors.open(files, optional_prefix="wav2vec2."), _FAIRSEQ_NAMES)
    return speech_checkpoint(tensors, settings, _units(folder), [folder.path / "config.json", *files])


def _units(folder: Folder) -> Units:
    tokenizer = folder.tokenizer_config
    columns = folder.json("vocab.json") | (folder.json("added_tokens.json") if folder.has("added_tokens.json") else {})
    labels = labels_of(columns, folder.config["vocab_size"])

    def column(role: str, default: str) -> int | None:
        token = tokenizer.get(role) or default
        return columns.get(token["content"] if isinstance(token, dict) else token)

    blank = column("pad_token", "<pad>")
    return Units(
        [label.lower() for label in labels] if tokenizer.get("do_lower_case") else labels,
        folder.token("pad_token_id", 0) if blank is None else blank,
        column("word_delimiter_token", "|"),
    )
