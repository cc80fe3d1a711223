"""A record as one HTML page. It has no script, and loads nothing."""

from rlmc.ir.rows import Row
from rlmc.recording.format import MOST_EVIDENCE, Record, RecordedQuery
from rlmc.report.graph import lay_out
from rlmc.report.markup import render
from rlmc.report.timeline import chart
from rlmc.report.waterfall import waterfall


def page(record: Record) -> str:
    details = dict(record.details)
    transcript = details.pop("transcript", None)
    return render(
        "page.html",
        record=record,
        summary=record.summary,
        transcript=transcript,
        details=details,
        plans=[(query, lay_out(query)) for query in record.queries],
        bars=waterfall(record),
        values_of=_values_of,
        most_evidence=MOST_EVIDENCE,
        chart=chart(record.timeline),
    )


def _values_of(query: RecordedQuery, output: str) -> list[Row]:
    """Its rows without the quotes of extracted values, which have a section of their own."""
    shown = {f"{each.name}_quote" for each in query.evidence if each.output == output}
    return [{name: v for name, v in row.items() if name not in shown} for row in query.rows[output]]
