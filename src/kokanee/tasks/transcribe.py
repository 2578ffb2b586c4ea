"""Speech to text. One thread reads audio, the engine's threads encode its chunks, and the caller's decodes."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from kokanee.checkpoints.checkpoint import Checkpoint
from kokanee.data.audio import Chunk, overlapping, read_audio
from kokanee.engine.job import PassJob
from kokanee.errors import InputError, ModelError, OptionError
from kokanee.models.scorer import Scorer
from kokanee.models.speech import Speech, encode
from kokanee.options import check
from kokanee.runtime import usable_cores
from kokanee.search.ctc.decoder import Decoder
from kokanee.search.ctc.options import AUDIO_DECLARED, DECODER_DECLARED, AudioOptions, DecoderOptions
from kokanee.search.ctc.transcript import Transcript
from kokanee.search.ctc.units import Units
from kokanee.tasks.driver import Steps
from kokanee.tasks.transcribe_lm import NeuralModel
from kokanee.values import Instance

Run = Callable[[Iterable[Any], Callable[[Any], Steps[Any]]], Generator[Any, None, None]]
SAMPLES_IN_FLIGHT = 4_000_000
_UNHEARD = -100.0  # the log-probability of a unit in digital silence


def speech_of(checkpoint: Checkpoint) -> Speech:
    if "speech" not in checkpoint.details:
        raise ModelError("this is no speech model: transcribe needs one such as facebook/wav2vec2-base-960h")
    speech: Speech = checkpoint.details["speech"]
    return speech


def build_decoder(units: Units | Checkpoint, given: Mapping[str, Any], frame_seconds: float = 1.0) -> Decoder:
    if isinstance(units, Checkpoint):
        speech = speech_of(units)
        return build_decoder(units.details["units"], given, speech.hop / speech.sample_rate)
    options = DecoderOptions.checked(given)
    if hasattr(options.lm_model, "checkpoint"):
        options = replace(options, lm_model=NeuralModel(options.lm_model))
    return Decoder(units, options, frame_seconds)


def transcribe(checkpoint: Checkpoint, run: Run, audio: Any, **options: Any) -> Transcript | list[Transcript]:
    """One path or array gives one transcript, or raises. In a list, an input's error becomes its transcript."""
    listed_samples = isinstance(audio, list | tuple) and audio and isinstance(audio[0], Real)
    if isinstance(audio, Iterable) and not (
        isinstance(audio, str | bytes) or hasattr(audio, "shape") or listed_samples
    ):
        return list(transcribe_iter(checkpoint, run, audio, **options))
    (transcript,) = transcribe_iter(checkpoint, run, [audio], **options)
    if transcript.error:
        raise InputError(f"{transcript.id}: {transcript.error}" if transcript.id else transcript.error)
    return transcript


def transcribe_iter(
    checkpoint: Checkpoint, run: Run, recordings: Iterable[Any], **options: Any
) -> Generator[Transcript, None, None]:
    """In order and in bounded memory. Closing the generator cancels its work."""
    speech, ready = speech_of(checkpoint), {"decoder": {"kind": Instance(Decoder, "a kokanee.ctc.decoder")}}
    known = {**DECODER_DECLARED, **AUDIO_DECLARED, **ready, "kenlm_model": DECODER_DECLARED["lm_model"]}
    named = check(options, known)
    audio = AudioOptions(**{name: named.pop(name) for name in AUDIO_DECLARED if name in named})
    decoder = named.pop("decoder", None)
    if decoder and named:
        raise OptionError(f"{next(iter(named))} cannot change a decoder that is already built")
    if decoder and decoder.units.labels != checkpoint.details["units"].labels:
        raise OptionError("the decoder was built for other units than this model's")
    feed = _Feed(speech, checkpoint.details["units"].blank, audio)
    return _transcripts(run, feed, recordings, decoder or build_decoder(checkpoint, named), audio)


class _End(NamedTuple):
    """Follows the chunks of a recording."""

    id: str | None
    error: InputError | None
    warnings: Sequence[str] = ()


class _Encoded(NamedTuple):
    emissions: np.ndarray
    features: np.ndarray | None
    silent: bool


class _Feed:
    """Cuts recordings into chunks, and waits while too much audio is in flight."""

    def __init__(self, speech: Speech, blank: int, options: AudioOptions) -> None:
        self._speech, self._blank, self._options = speech, blank, options
        per_second = speech.sample_rate / speech.hop
        self._frames = round(options.chunk_seconds * per_second)
        self._margin = max(round(options.overlap_seconds / 2 * per_second), -(-speech.field // speech.hop))
        if self._frames <= 2 * self._margin:
            raise OptionError(
                f"overlap_seconds={options.overlap_seconds:g} must be below chunk_seconds={options.chunk_seconds:g}"
            )
        self._budget = options.max_tokens or max(SAMPLES_IN_FLIGHT, 2 * usable_cores() * self._frames * speech.hop)
        self._in_flight, self._changed, self._closed = list[int](), threading.Condition(), False

    def items(self, recordings: Iterable[Any]) -> Iterator[Chunk | _End]:
        rate, hop = self._speech.sample_rate, self._speech.hop
        for audio in recordings:
            name = os.fspath(audio) if isinstance(audio, str | os.PathLike) else None
            warnings: list[str] = []
            blocks = read_audio(audio, rate, self._options.sample_rate or rate, warnings)
            try:
                for chunk in overlapping(blocks, hop, self._frames, self._margin):
                    with self._changed:
                        self._changed.wait_for(lambda: self._closed or sum(self._in_flight) < self._budget)
                        self._in_flight.append(len(chunk.samples))
                    yield chunk
                yield _End(name, None, warnings)
            except InputError as error:
                yield _End(name, error)

    def chunk_done(self) -> None:
        with self._changed:
            self._in_flight.pop(0)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def steps(self, item: Chunk | _End) -> Steps[_Encoded | _End | None]:
        if isinstance(item, _End):
            return item
        if not (frames := self._speech.frames(len(item.samples))):
            return None
        yield [job := PassJob(self._encode, item, frames)]
        return job.result()

    def _encode(self, scorer: Scorer, chunks: list[Chunk]) -> list[_Encoded]:
        encoded = []
        for samples, frames in chunks:
            features, emissions = encode(scorer.passes, self._speech, samples)
            if silent := samples.min() == samples.max():  # no model was trained on this, and some hear letters in it
                emissions[:], emissions[:, self._blank] = _UNHEARD, 0
            encoded.append(_Encoded(emissions[frames], features[frames] if self._options.features else None, silent))
        return encoded


def _transcripts(
    run: Run, feed: _Feed, recordings: Iterable[Any], decoder: Decoder, options: AudioOptions
) -> Generator[Transcript, None, None]:
    parts: list[_Encoded] = []
    with closing(feed), closing(run(feed.items(recordings), feed.steps)) as results:
        for result in results:
            if not isinstance(result, _End):
                feed.chunk_done()
                parts += [result] if result else []
                continue
            emissions = np.concatenate([p.emissions for p in parts] or [np.zeros((0, len(decoder.units.labels)), "f4")])
            transcript = decoded(decoder, result.error or emissions, result.id)
            if not result.error:
                transcript.warnings += result.warnings
                if all(part.silent for part in parts):
                    transcript.warnings.append(f"the audio is {'silent' if parts else 'too short to hold any speech'}")
                transcript.emissions = emissions if options.emissions else None
                if options.features:
                    transcript.features = np.concatenate([p.features for p in parts] or [np.zeros((0, 0), "f4")])
            parts = []
            yield transcript


def decoded(decoder: Decoder, emissions: np.ndarray | InputError, id: str | None) -> Transcript:
    """An error, whether it came before decoding or during it, becomes the transcript."""
    try:
        if isinstance(emissions, InputError):
            raise emissions
        return replace(decoder.decode(emissions), id=id)
    except InputError as error:
        return Transcript(**vars(Transcript.failure(error, id)))
