"""Scores against transformers' loss, and the score command."""

import json
import math

import pytest
from command import kokanee as command
from command import records
from tiny import SENTENCES, T5_SMALL

import kokanee
from kokanee import InputError
from kokanee.models.passes import Passes
from kokanee.tasks import score as scoring

SCORE = ["score", "-m", T5_SMALL, "--to", "de", "-q"]
GERMAN = {"target": "de"}
SOURCES = ["The house is small.", "Good morning!", "Where is the key to the garden?"]
TARGETS = ["Das Haus ist klein.", "Guten Morgen!", "Wo ist der Schlüssel für den Garten?"]

pytestmark = pytest.mark.usefixtures("t5")


def write(path, lines):
    path.write_text("".join(line + "\r\n" for line in lines), "utf-8-sig", newline="")
    return path


@pytest.mark.parametrize("family", [T5_SMALL, "t5", "flan", "bart", "marian"])
def test_float32_scores_are_transformers_loss(family, saved):
    import torch
    import transformers

    folder = family if family == T5_SMALL else saved(family)
    peer = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    sources, targets = SENTENCES[:4], [*TARGETS, SENTENCES[7]]
    with kokanee.load(folder, precision="float32", threads=1) as model:
        results = model.score(sources, targets, check=True)
    for source, target, result in zip(sources, targets, results, strict=True):
        batch = tokenizer(source, text_target=target, return_tensors="pt")
        with torch.no_grad():
            output = peer(**batch)
        expected = output.logits[0].log_softmax(-1).gather(1, batch.labels.T)[:, 0].tolist()
        assert result.hypotheses[0].tokens == batch.labels[0].tolist()
        assert result.hypotheses[0].token_scores == pytest.approx(expected, abs=1e-4)
        assert -result.score / len(expected) == pytest.approx(output.loss.item(), abs=1e-4)


def test_a_list_encodes_its_source_once_and_scores_as_pairs_do(t5, monkeypatch):
    targets, encoded, decode = [f"{TARGETS[0]} {n}" for n in range(100)] + [" ".join(TARGETS * 6)], [], Passes.decode
    alone = [result.score for result in t5.score([SOURCES[0]] * len(targets), targets, **GERMAN)]

    def counting(self, sources, *rest):
        encoded.extend(sources)
        return decode(self, sources, *rest)

    monkeypatch.setattr(Passes, "decode", counting)
    (together,) = t5.score_iter([(SOURCES[0], targets)], **GERMAN)
    assert [found.score for found in together.hypotheses] == alone and len(encoded) == 1
    monkeypatch.setattr(scoring, "MOST_ROWS", 50)
    (divided,) = t5.score_iter([(SOURCES[0], targets)], **GERMAN)
    assert divided == together and len(encoded) > 2


def test_check_fails_where_the_two_ways_disagree(t5, monkeypatch):
    assert t5.score(SOURCES[0], TARGETS[0], check=True, **GERMAN).error is None
    honest = scoring.scores_of
    monkeypatch.setattr(scoring, "scores_of", lambda *arguments: honest(*arguments) - 1)
    with pytest.raises(InputError, match="check failed"):
        t5.score(SOURCES[0], TARGETS[0], check=True, **GERMAN)


def test_bad_pairs_keep_their_place(t5):
    pairs = [(SOURCES[0], []), (SOURCES[0], [[10**6]]), (SOURCES[0], TARGETS[0]), (SOURCES[0], TARGETS[:1])]
    none, foreign, bare, good = t5.score_iter(pairs, **GERMAN)
    assert "no target" in none.error and "ids run from" in foreign.error and bare == good and not good.error


def test_two_files_with_token_scores_and_a_limit(t5, tmp_path):
    files = ["-i", write(tmp_path / "s", [*SOURCES, "", ""]), "-r", write(tmp_path / "t", TARGETS)]
    rows = [row.split("\t") for row in command(*SCORE, *files, "--per-token", "--limit", 2).stdout.splitlines()]
    for (total, tokens), result in zip(rows, t5.score(SOURCES[:2], TARGETS[:2], **GERMAN), strict=True):
        assert float(total) == pytest.approx(result.score, abs=1e-6)
        assert list(map(float, tokens.split())) == pytest.approx(result.hypotheses[0].token_scores, abs=1e-6)


def test_forced_decoding_from_a_pipe_skips_only_the_long_source(tmp_path):
    flags = ["--forced", "--alignment", "hard", "--check", "--max-source-length", 6]
    done = command(*SCORE, "-r", write(tmp_path / "t", TARGETS[::-1]), *flags, input="\n".join(SOURCES[::-1]))
    skipped, _, house = done.stdout.splitlines()
    text, links = house.split("\t")
    assert (done.returncode, skipped, text) == (0, "@@NO_DECODING_ATTEMPTED@@", TARGETS[0])
    assert [link.split("-")[1] for link in links.split()] == list("012345") and "line 1: warning" in done.stderr


def test_json_lines(t5):
    lines = [
        {"id": 7, "text": SOURCES[0], "reference": TARGETS[0], "alignment": "soft"},
        {"text": SOURCES[0], "references": ["La maison est petite.", [5, 1]], "target": "fr"},
        {"id": "none", "text": SOURCES[0]},
        {"text": SOURCES[0], "reference": 3},
    ]
    done = command(*SCORE, "--input-format", "jsonl", input="\n\n".join(map(json.dumps, lines)))
    first, second, missing, number = records(done.stdout)
    assert (first["id"], first["score"]) == (7, t5.score(SOURCES[0], TARGETS[0], **GERMAN).score)
    assert all(math.isclose(sum(row), 1, abs_tol=1e-3) for row in first["hypotheses"][0]["alignment"])
    assert second["score"] > -5 and second["hypotheses"][1]["tokens"] == [5, 1]
    assert (missing["id"], missing["line"], number["line"], done.returncode) == ("none", 5, 7, 1)


@pytest.mark.parametrize("indices", [[0, 0, 2, 2], [2, 0, 0, 2]])
def test_an_nbest_list_is_echoed_with_scores(t5, tmp_path, indices):
    texts = [TARGETS[0], "", TARGETS[2], TARGETS[1]]
    lines = [f"{index} ||| {text} ||| lm= -3" for index, text in zip(indices, texts, strict=True)]
    done = command(*SCORE, "-i", write(tmp_path / "s", SOURCES), "--nbest-list", write(tmp_path / "n", [*lines, ""]))
    scores = [result.score for result in t5.score([SOURCES[index] for index in indices], texts, **GERMAN)]
    assert done.stdout == "".join(f"{line} ||| score={s:.6f}\r\n" for line, s in zip(lines, scores, strict=True))


@pytest.mark.parametrize(
    ("flag", "lines", "message"),
    [
        ("-r", TARGETS[:2], "s, line 3: it has no partner"),
        ("-r", [*TARGETS, "", "more"], "t, line 5: it has no partner"),
        ("--nbest-list", ["0 ||| a", "3 ||| b"], "t, line 2: index 3 is out of range"),
        ("--nbest-list", ["0 ||| a\r1 ||| b"], "t, line 1: entries end in CR alone"),
        ("--nbest-list", ["-1 ||| a"], "t, line 1: index -1 is out of range"),
        ("--nbest-list", ["0 ||| a", "", "b"], "t, line 3: expected 'index ||| hypothesis'"),
    ],
)
def test_files_that_do_not_fit_are_refused_before_the_model_is_loaded(tmp_path, flag, lines, message):
    files = ["-i", write(tmp_path / "s", SOURCES), flag, write(tmp_path / "t", lines), "-o", tmp_path / "out"]
    done = command("score", "-m", "/no/such/model", *files)
    assert done.returncode == 1 and message in done.stderr and done.stderr.count("\n") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["s", "t"]


def test_sources_alone_are_refused():
    assert "give -r FILE" in command(*SCORE, input=SOURCES[0]).stderr
