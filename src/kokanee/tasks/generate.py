"""One input, one sequence: run the searches that its options call for."""

from collections.abc import Iterator
from dataclasses import replace

from kokanee.options import MAX_BEAM, Options
from kokanee.results import Result
from kokanee.search.terms import RequiredTerms
from kokanee.tasks.driver import Steps
from kokanee.tasks.planning import Planner, Source
from kokanee.tasks.writing import Writer
from kokanee.text import words
from kokanee.values import Term

UNMET_WARNING = "the rules could not all be met"
WIDEST_PLACEMENT = 24  # the beam grows with the terms' tokens, up to this


def generate(planner: Planner, source: Source, options: Options) -> Steps[Result]:
    """With required words, each search is tried only if the one before has not placed them all."""
    fallback = None
    for attempt, terms in _attempts(planner, source, options):
        job, writer = planner.job(source, attempt, terms), Writer(planner, source, attempt)
        job.plan.on_tokens = writer.streamer()
        yield [job]
        outcome = job.result()
        result = writer.result(outcome, job.plan.max_length)
        if outcome.rules_met and (terms or not any(missing_terms(options, found.text) for found in result.hypotheses)):
            return result
        fallback = fallback or result
    assert fallback
    missing = missing_terms(options, fallback.text)
    detail = f": missing {', '.join(repr(term.forms[0]) for term in missing)}" if missing else ""
    fallback.warnings.append(UNMET_WARNING + detail)
    return fallback


def _attempts(planner: Planner, source: Source, options: Options) -> Iterator[tuple[Options, RequiredTerms | None]]:
    if not options.require:
        yield options, None
        return
    if options.match == "tokens" or options.samples or options.on_token or options.search:
        yield options, planner.terms(source, options, anchored=bool(options.samples) and options.match == "words")
        return
    terms = planner.terms(source, options, anchored=True, in_place=True)
    planner.job(source, options, terms)  # refuses terms that cannot fit before any work is done
    yield options, None  # most terms are what the model would write anyway
    # Each bank needs a place in the beam, and the free hypotheses, which find later places, need several.
    beam = max(options.beam, min(WIDEST_PLACEMENT, options.beam + terms.full_bank + 1))
    wide = replace(options, beam=min(-(-beam // options.groups), MAX_BEAM // options.groups) * options.groups)
    if terms.watches_source:
        yield wide, terms
    yield wide, planner.terms(source, options, in_place=True)
    yield wide, planner.terms(source, options)


def missing_terms(options: Options, text: str) -> list[Term]:
    missing, start = [], 0
    for term in options.require:
        ends = [end for form in term.forms for first, end in words.occurrences(form, text) if first >= start]
        if not ends:
            missing.append(term)
        elif options.ordered:
            start = min(ends)
    return missing
