"""CTC decoders on the emissions that benchmarks/speech.py saved, one thread each.

python benchmarks/speech_decoders.py DATA OUT wer
python benchmarks/speech_decoders.py DATA OUT speed --peers PYTHON

`wer` builds a trigram with IRSTLM, tunes weights on five speakers and reports on the other five.
`speed` needs an interpreter with flashlight-text, pyctcdecode and kenlm.
"""

import argparse
import itertools
import json
import re
import subprocess
from pathlib import Path

import numpy as np
from speech import MODEL, references
from speech_peers import timed

import kokanee
from kokanee import ctc

TEXTS = ["lm/wikitext-2.*.txt", "wmt/*.en", "multi30k/*.en", "cnndm/sample.*"]


def trigram(data, out):
    if not (path := out / "trigram.arpa").exists():
        text = "\n".join(file.read_text() for pattern in TEXTS for file in sorted(data.glob(pattern)))
        text = text.lower().replace("’", "'").replace("<unk>", ".\n").replace(" 's ", "'s ")
        sentences = (re.findall(r"[a-z]+(?:'[a-z]+)?", part) for part in re.split(r"[.!?]\s|\n", text))
        lines = dict.fromkeys(f"<s> {' '.join(words)} </s>\n" for words in sentences if words)
        (out / "trigram.txt").write_text("".join(lines))
        command = ["irstlm", "tlm", f"-tr={out / 'trigram.txt'}", "-n=3", "-lm=ikn", "-ps=no", f"-o={path}"]
        subprocess.run(command, check=True, capture_output=True)
        # IRSTLM lists the mass of all unseen words under <unk>; share it among a million of them.
        path.write_text(
            re.sub(r"(\S+)\t<unk>", lambda row: f"{float(row[1]) - 6:.4f}\t<unk>", path.read_text(), count=1)
        )
    return path


def wer(given, units, clips, truth, lms):
    speakers = sorted({name.split("-")[0] for name in clips})
    halves = [[name for name in clips if name.split("-")[0] in speakers[side::2]] for side in (0, 1)]

    def rate(options, names):
        decoder = ctc.decoder(units, **options)
        return ctc.error_rates([truth[n] for n in names], [decoder.decode(clips[n]).text for n in names]).wer

    def report(name, options, grid):
        trials = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        tuned, best = min(((rate(options | trial, halves[0]), trial) for trial in trials), key=lambda pair: pair[0])
        print(f"{name}: tuning WER {tuned:.2f}, held-out WER {rate(options | best, halves[1]):.2f} {best}", flush=True)

    print(f"tuned on speakers {speakers[::2]}, reported on {speakers[1::2]}")
    report("best path", {}, {})
    report("beam", {"beam": 100}, {})
    lexicon, bonuses = {"lexicon": given.lexicon, "beam": 100}, {"word_score": [-2, 0, 2]}
    report("lexicon", lexicon, bonuses)
    models = {name: ctc.read_ngram(path) for name, path in lms.items()}
    weights = {"lm_weight": [0.5, 1, 1.5, 2.5]} | bonuses
    for name, lm in models.items():
        report(f"lexicon, {name} LM", lexicon | {"lm_model": lm}, weights)
    if given.wide:  # the supplied lexicon lacks many of the clips' words
        wide = {"lexicon": models["supplied"].vocabulary, "beam": 100}
        for name, lm in models.items():
            report(f"the supplied LM's words, {name} LM", wide | {"lm_model": lm}, {"lm_weight": [0.5, 1, 2]})


def speed(given, units, clips, truth, lms):
    for (name, lm), beam in itertools.product(lms.items(), given.beams):
        options = {"beam": beam, "beam_size_token": 100, "lm_weight": 1.0, "word_score": 0.0}
        options["beam_threshold"] = given.threshold
        decoder = ctc.decoder(units, lexicon=given.lexicon, lm_model=lm, **options)
        ours = timed(lambda clip, decoder=decoder: decoder.decode(clip).text, list(clips.values())[:: given.step], 3)
        print(f"{name} LM, beam {beam}: Kokanee {ours['seconds']:.3f} s", end="")
        job = {"labels": units.labels, "lexicon": str(given.lexicon), "lm": str(lm), "options": options}
        job |= {"emissions": str(given.out / "int8.npz"), "step": given.step, "own_pruning": given.own_pruning}
        for peer in given.only or ("flashlight", "pyctcdecode"):
            command = [given.peers, Path(__file__).with_name("speech_peers.py")]
            asked = json.dumps(job | {"peer": peer, "repeats": 3 if peer == "flashlight" and beam <= 100 else 1})
            theirs = json.loads(subprocess.run(command, input=asked, capture_output=True, text=True, check=True).stdout)
            same = sum(a == b for a, b in zip(ours["texts"], theirs["texts"], strict=True))
            ratio = theirs["seconds"] / ours["seconds"]
            print(f"; {peer} {theirs['seconds']:.3f} s ({ratio:.1f}x), same text {same}/{len(ours['texts'])}", end="")
        print(flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("measure", choices=["wer", "speed"])
    parser.add_argument("--wide", action="store_true", help="wer: also with the supplied LM's 200,000 words")
    parser.add_argument("--peers", help="the peers' interpreter")
    parser.add_argument("--only", action="append", choices=["flashlight", "pyctcdecode"])
    parser.add_argument("--beams", type=int, nargs="+", default=[5, 100, 500])
    parser.add_argument("--threshold", type=float, default=25)
    parser.add_argument("--step", type=int, default=1, help="decode every nth clip")
    parser.add_argument("--own-pruning", action="store_true", help="pyctcdecode also skips units below -5")
    given = parser.parse_args()
    given.lexicon = given.data / "ctc/flashlight/words.lst"
    lms = {"supplied": given.data / "ctc/flashlight/lm.arpa", "trigram": trigram(given.data, given.out)}
    units, clips = ctc.decoder(kokanee.load(MODEL)).units, dict(np.load(given.out / "int8.npz"))
    {"wer": wer, "speed": speed}[given.measure](given, units, clips, references(given.data), lms)


if __name__ == "__main__":
    main()
