"""Results as plain data for JSON, the same at every front door."""

import math
from typing import Any

from kokanee.results import Result


def result_record(result: Result) -> dict[str, Any]:
    record: dict[str, Any] = {} if result.id is None else {"id": result.id}
    if result.error:
        return record | {"error": result.error}
    hypotheses = [{k: v for k, v in vars(found).items() if v is not None} for found in result.hypotheses]
    score = result.score if math.isfinite(result.score) else None
    record |= {"text": result.text, "score": score, "hypotheses": hypotheses, "warnings": result.warnings}
    if any("alignment" in found for found in hypotheses):
        record["source_tokens"] = result.source_tokens
    if result.beam_record is not None:
        record["beam_record"] = [[entry._asdict() for entry in step] for step in result.beam_record]
    return record
