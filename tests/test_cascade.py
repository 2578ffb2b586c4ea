"""Chained models, against the same stages run one after another."""

import itertools
import shlex
import threading
import time

import pytest
from command import kokanee as command
from command import records
from tiny import SENTENCES, T5_SMALL

import kokanee
from kokanee import OptionError, Request
from kokanee.cascade import Cascade, Stage, backtranslate, pivot

BRIEF = {"max_length": 12}


@pytest.fixture(scope="module")
def there(saved):
    with kokanee.load(saved("marian"), threads=1) as model:
        yield model


@pytest.fixture(scope="module")
def unnamed(saved, tmp_path_factory):
    """The Marian checkpoint, without word of its languages: it serves any direction."""
    folder = tmp_path_factory.mktemp("unnamed")
    for path in saved("marian").iterdir():
        data = path.read_bytes()
        named = path.name == "tokenizer_config.json"
        (folder / path.name).write_bytes(data.replace(b'"en"', b"null").replace(b'"de"', b"null") if named else data)
    return folder


@pytest.fixture(scope="module")
def anywhere(unnamed):
    with kokanee.load(unnamed, threads=1) as model:
        yield model


def texts(results):
    return [result.text for result in results]


def test_stages_have_their_own_options(t5, there):
    first = texts(t5.translate(SENTENCES[:3], target="de", beam=2))
    second = there.generate(first, beam=3, **BRIEF)
    stages = [Stage(t5, target="de", beam=2), Stage(there, "generate", beam=3, **BRIEF)]
    kept = Cascade(stages, keep_intermediate=True)([Request(text, id) for id, text in enumerate(SENTENCES[:3])])
    assert [(r.id, r.text, r.score) for r in kept] == [(id, r.text, r.score) for id, r in enumerate(second)]
    assert [result.hypotheses[0].intermediate for result in kept] == [[text] for text in first]
    assert Cascade(stages)(SENTENCES[0]).hypotheses == second[0].hypotheses


def test_a_failure_or_a_skip_keeps_its_place_and_names_its_stage(there):
    stages = [Stage(there, "generate", max_source_length=200, **BRIEF), Stage(there, **BRIEF)]
    failed, skipped, good = Cascade(stages)([Request([10**6], "a"), "house " * 300, SENTENCES[0]])
    assert failed.id == "a" and failed.error.startswith("stage 1: ") and failed.warnings == [failed.error]
    assert skipped.text == "@@NO_DECODING_ATTEMPTED@@" and good.hypotheses
    with pytest.raises(OptionError, match="only the last stage"):
        Cascade([Stage(there, alignment="hard"), there])


def test_an_endless_input_streams_and_closing_stops_it(there):
    read, before = itertools.count(), set(threading.enumerate())
    stage = Stage(there, "generate", max_length=3)
    stream = Cascade([stage, stage, stage]).stream(f"The house {n}" for n in read)
    assert len(list(itertools.islice(stream, 50))) == 50
    stream.close()
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    assert next(read) < 10_000
    steps = None
    while steps != (steps := there.counters.steps):
        time.sleep(0.05)


def test_pivot(there, anywhere):
    middle = texts(there.translate(SENTENCES[:3], **BRIEF))
    expected = texts(anywhere.translate(middle, source="de", target="fr", **BRIEF))
    assert texts(pivot([there, anywhere], SENTENCES[:3], via="de", target="fr", **BRIEF)) == expected
    with pytest.raises(OptionError, match="no source language 'de'"):
        pivot(there, [], via="de", target="fr")


def test_each_sample_of_a_round_trip_comes_back(there, anywhere):
    options = {"source": "en", "target": "de", "samples": 3, "seed": 5, **BRIEF}
    outward = backtranslate(there, SENTENCES[0], **options)
    assert outward == there.translate(SENTENCES[0], **options)
    paths = backtranslate(there, SENTENCES[0], back=anywhere, keep_intermediate=True, **options).hypotheses
    assert [path.intermediate for path in paths] == [[found.text] for found in outward.hypotheses]
    assert texts(paths) == texts(anywhere.translate(texts(outward.hypotheses), source="de", target="en"))


def test_the_cascade_command_by_flags_config_and_pivot(t5, anywhere, unnamed, tmp_path):
    middle = t5.translate(SENTENCES[0], target="de", beam=1).text
    expected = anywhere.generate(middle, **BRIEF).text
    second = f"-m {shlex.quote(str(unnamed))} --task generate --max-length 12"
    flags = ["cascade", "-m", T5_SMALL, "--stage", "--to de --beam 1", "--stage", second]
    (record,) = records(command(*flags, "--keep-intermediate", "--output-format", "jsonl", input=SENTENCES[0]).stdout)
    assert (record["text"], record["hypotheses"][0]["intermediate"]) == (expected, [middle])
    (tmp_path / "c.toml").write_text(
        f'[[stage]]\nmodel = "{T5_SMALL}"\nto = "de"\nbeam = 1\n\n'
        f'[[stage]]\nmodel = "{unnamed}"\ntask = "generate"\nmax_length = 12\n'
    )
    assert command("cascade", "--config", tmp_path / "c.toml", input=SENTENCES[0]).stdout == expected + "\n"
    done = command("cascade", "-m", unnamed, "--from", "en", "--via", "de", "--to", "fr", input=SENTENCES[0])
    assert done.stdout == pivot(anywhere, SENTENCES[0], source="en", via="de", target="fr").text + "\n"


def test_the_backtranslate_command(anywhere, unnamed):
    flags = ["backtranslate", "-m", unnamed, "--from", "en", "--to", "de", "--samples", 2, "--seed", 1]
    options = {"source": "en", "target": "de", "samples": 2, "seed": 1}
    for more, back in ([], None), (["--round-trip"], anywhere):
        expected = texts(backtranslate(anywhere, SENTENCES[0], back=back, **options).hypotheses)
        assert command(*flags, *more, input=SENTENCES[0] + "\n\n").stdout.split("\n") == [*expected, "", "", ""]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cascade"], "describe each stage"),
        (["cascade", "--stage", "--to de", "--stage", "--bean 2"], "stage 2: No such option"),
        (["cascade", "--stage", "--to 'de"], "stage 1: No closing quotation"),
        (["cascade", "--via", "de", "--stage", ""], "--via makes 2 stages"),
        (["cascade", "--via", "de", "--keep-intermediate"], "--output-format jsonl"),
        (["backtranslate", "--to", "de", "--round-trip"], "or both languages"),
        (["backtranslate", "--from", "en", "--to", "de", "--round-trip"], "it has en to de"),
    ],
)
def test_failures_are_one_line(t5, arguments, message):
    done = command(*arguments, "-m", T5_SMALL, input="a")
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1 and not done.stdout
