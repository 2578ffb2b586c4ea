"""Runs in the peers' interpreter: reads a job as JSON, decodes saved emissions, and prints texts and seconds."""

import json
import sys
import time

import numpy as np


def flashlight(job, lexicon):
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    labels, options = [label.lower() for label in job["labels"]], job["options"]
    words = Dictionary(list(dict.fromkeys([*(row[0] for row in lexicon), "<unk>"])))
    lm, silence = KenLM(job["lm"], words), labels.index("|")
    trie, start = fl.Trie(len(labels), silence), lm.start(False)
    for word, *spelling in lexicon:
        number = words.get_index(word)
        trie.insert([labels.index(unit) for unit in spelling], number, lm.score(start, number)[1])
    trie.smear(fl.SmearingMode.MAX)
    settings = fl.LexiconDecoderOptions(
        options["beam"], options["beam_size_token"], options["beam_threshold"], options["lm_weight"],
        options["word_score"], options.get("unk_weight", -np.inf), options.get("sil_weight", 0),
        options.get("merge") == "sum", fl.CriterionType.CTC,
    )  # fmt: skip
    decoder = fl.LexiconDecoder(settings, trie, lm, silence, 0, words.get_index("<unk>"), [], False)

    def decode(emissions):  # by steps, since `decode` would also copy every hypothesis into Python
        decoder.decode_begin()
        decoder.decode_step(emissions.ctypes.data, *emissions.shape)
        decoder.decode_end()
        return " ".join(words.get_entry(word) for word in decoder.get_best_hypothesis(0).words if word >= 0)

    return decode


def pyctcdecode(job, lexicon):
    from pyctcdecode import build_ctcdecoder

    options = job["options"]
    labels = ["", "⁰", "¹", "⁇", " ", *(label.lower() for label in job["labels"][5:])]
    # It turns log10 into natural logs before weighting.
    decoder = build_ctcdecoder(
        labels, job["lm"], [row[0] for row in lexicon], options["lm_weight"] / np.log(10), options["word_score"]
    )
    pruning = {"beam_prune_logp": -options["beam_threshold"]}
    pruning |= {} if job["own_pruning"] else {"token_min_logp": -np.inf}
    return lambda emissions: decoder.decode(emissions, beam_width=options["beam"], **pruning)


def timed(decode, clips, repeats):
    """The texts, and the best time of some runs."""
    decode(clips[0])
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        texts = [decode(clip) for clip in clips]
        seconds.append(time.perf_counter() - started)
    return {"texts": texts, "seconds": min(seconds)}


if __name__ == "__main__":
    job = json.load(sys.stdin)
    with open(job["lexicon"]) as file:
        lexicon = [line.split() for line in file]
    decode = {"flashlight": flashlight, "pyctcdecode": pyctcdecode}[job["peer"]](job, lexicon)
    print(json.dumps(timed(decode, list(np.load(job["emissions"]).values())[:: job["step"]], job["repeats"])))
