"""The `translate` and `generate` commands."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import click

from kokanee import options as declared
from kokanee.cli import files, flags, records
from kokanee.cli.files import Line
from kokanee.cli.progress import Progress
from kokanee.errors import OptionError
from kokanee.options import Request
from kokanee.results import Piece, Result

Run = Callable[[Iterable[Request | Result]], Iterable[Result]]


def stream_flags() -> list[click.Parameter]:
    forms = click.Choice(records.FORMATS, case_sensitive=False)
    return [
        click.Option(["-i", "--input"], type=flags.FILE, default="-", help="Read this file, not standard input."),
        click.Option(["-o", "--output"], type=flags.FILE, default="-", help="Write this file, not standard output."),
        click.Option(["--input-format"], type=forms, help="By default, jsonl for a .jsonl file and text otherwise."),
        click.Option(["--output-format"], type=forms, help="By default, jsonl for a .jsonl file, or else the input's."),
        click.Option(["--encoding"], default="utf-8", help="Of the files that are read. Output is always UTF-8."),
    ]


def _streaming_flag() -> click.Parameter:
    return click.Option(["--stream"], is_flag=True, help="Print text as it is written (greedy search or one sample).")


@flags.command(*stream_flags(), *flags.option_flags("translate"), _streaming_flag())
def translate(**given: Any) -> int:
    """Translate text, line by line."""
    return _decode("translate", given)


@flags.command(*stream_flags(), *flags.option_flags("generate"), _streaming_flag())
def generate(**given: Any) -> int:
    """Run the bare model on each line, with its own generation settings."""
    return _decode("generate", given)


def _decode(task: str, given: dict[str, Any]) -> int:
    inputs = [given["input"], *(given.get(name) for name in ("glossary", "avoid_file", "allowed_file"))]
    options = flags.take_options(given, given["encoding"])
    declared.check(options)
    source = files.open_text(given["input"], given["encoding"])  # the reader's thread may outlive this call
    with files.open_output(given["output"], inputs) as output:
        exchange = Exchange(given, options, output)
        languages = {name: options.get(name) for name in ("source", "target")}
        model = flags.load_model(given["model"], given, **languages)
        run = getattr(model, f"{task}_iter")
        if given["stream"]:
            options["on_token"] = exchange.write_piece
        exchange.lines_per_result = model.options(task, **options).nbest if exchange.writes == "text" else 1
        progress = Progress(given["input"], given["quiet"], output.isatty())
        if given["stream"]:  # one input at a time, or their texts would mix
            if exchange.lines_per_result > 1:
                raise OptionError("--stream prints one hypothesis: use samples=1 and nbest=1")
            exchange.run(source, lambda items: (found for item in items for found in run([item], **options)), progress)
        else:
            exchange.run(source, lambda items: run(items, **options), progress)
    progress.close(model.counters.sequences, model.counters.tokens)
    return 1 if progress.failures else 0


def _html_documents(lines: Iterable[Line]) -> Iterator[Line]:
    """Lines are joined until their elements are closed, so a file can be one page or a snippet per line."""
    from kokanee.text.markup import OpenElements

    def joined() -> Line:
        text = "".join(line.text + line.end for line in held[:-1]) + held[-1].text
        return Line(held[0].number, text, held[-1].end, None)

    elements, held = OpenElements(), list[Line]()
    for line in lines:
        if line.fault:
            yield from [joined(), line] if held else [line]
        else:
            held.append(line)
            if not elements.closed_after(line.text):
                continue
            yield joined()
        held = []
    if held:
        yield joined()


class Exchange:
    """Reads requests from lines and writes each result in its line's place."""

    def __init__(self, given: dict[str, Any], options: dict[str, Any], output: IO[bytes]) -> None:
        self._reads = records.format_of(given["input"], given["input_format"])
        self.writes = records.format_of(given["output"], given["output_format"], self._reads)
        self._joins_html = options.get("format") == "html" and self._reads == "text"
        self._output, self._streamed = output, 0
        self._pending: deque[Line] = deque()
        self.lines_per_result = 1
        for name in "alignment", "record_beam":
            if options.get(name) and self.writes == "text":
                raise OptionError(f"{name} shows only in JSON: add --output-format jsonl")

    def _requests(self, source: IO[str]) -> Iterator[Request | Result]:
        lines = files.read_lines(source)
        for line in _html_documents(lines) if self._joins_html else lines:
            if self._reads == "text" or line.fault or line.text.strip():  # a blank line is no JSON record
                self._pending.append(line)
                yield records.request_from(line, self._reads)

    def run(self, source: IO[str], run: Run, progress: Progress) -> None:
        for result in run(self._requests(source)):
            line = self._pending.popleft()
            progress.report(f"line {line.number}", result)
            self._write(self._lines(result, line))

    def _lines(self, result: Result, line: Line) -> str:
        if self.writes == "jsonl":
            return records.json_line(records.as_record(result, line.number)) + "\n"
        texts = [found.text for found in result.hypotheses] or [result.text]
        texts = (texts + [""] * self.lines_per_result)[: self.lines_per_result]
        texts[0], self._streamed = texts[0][self._streamed :], 0
        return "".join((text if "\n" in line.text else text.replace("\n", " ")) + line.end for text in texts)

    def write_piece(self, piece: Piece) -> None:
        if self.writes == "jsonl":
            self._write(records.json_line({"id": piece.id, "sample": piece.sample, "piece": piece.text}) + "\n")
        else:
            self._streamed += len(piece.text)
            self._write(piece.text.replace("\n", " "))

    def _write(self, text: str) -> None:
        self._output.write(text.encode())
        self._output.flush()
