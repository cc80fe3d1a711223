"""A record as one HTML page. It has no script, and loads nothing."""

from rlmc.recording.format import MOST_EVIDENCE, Record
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
        most_evidence=MOST_EVIDENCE,
        chart=chart(record.timeline),
    )
