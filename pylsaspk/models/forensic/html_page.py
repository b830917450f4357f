"""The HTML page of a forensic report. All values are escaped by `_render_template`."""

import base64
import html
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from string.templatelib import Interpolation, Template
from typing import Any

import numpy as np

from pylsaspk import metrics
from pylsaspk.decision.llr_calibration import MAX_LLR
from pylsaspk.files.escaping import escape_control_characters

#: A `ForensicReport`, or one of its parts, as `dataclasses.asdict` returns it.
type Record = Mapping[str, Any]

_HEAD = t"""<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem;
  color: #1a1a1a; background: #fff; overflow-wrap: break-word; print-color-adjust: exact }}
h2 {{ margin-top: 2rem; border-bottom: 1px solid #ccc; break-after: avoid }}
table {{ border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }}
th, td {{ padding: .1rem .5rem; text-align: right; border-bottom: 1px solid #e4e4e4 }}
th:first-child, td:first-child {{ text-align: left; width: 34%; overflow-wrap: anywhere }}
img {{ max-width: 100% }}
.result {{ font-size: 1.3rem }}
.warning {{ padding: .5rem 1rem; border-left: 4px solid #b00; background: #fdf0f0 }}
.text {{ white-space: pre-wrap; unicode-bidi: plaintext; line-height: 1.8; padding: 1rem;
  border: 1px solid #ccc }}
.for {{ background: #cfe5ff; border-bottom: 2px solid #0b5cad }}
.against {{ background: #ffdfbd; border-bottom: 2px dotted #a34d00 }}
</style>"""


def render_page(report: Record) -> str:
    """Return the complete HTML document."""
    sizes = report["sample_sizes"]
    size_rows = ([name.capitalize(), *size.values()] for name, size in sizes.items())
    warnings = [t'<p class="warning">{warning}</p>' for warning in report["warnings"]]
    score = "none" if report["score"] is None else f"{report['score']:.4g}"
    return _render_template(t"""{_HEAD}
<title>Speaker comparison: {report["speaker"]}</title>
<h1>Speaker comparison</h1>
<p>Questioned text: <b><bdi>{report["item"]}</bdi></b><br>
Known speaker: <b><bdi>{report["speaker"]}</bdi></b></p>
<h2>Likelihood ratio</h2>
{warnings}{_build_result(report)}
{_build_table(("Sample", "Speakers", "Texts", "Tokens"), size_rows)}
{_build_validation(report["validation"], report["log10_lr"])}
<h2>N-grams</h2>
<p>A weight is a contribution to the score before cohort normalization, and is not a likelihood
ratio. Counts are followed by their rates per 1,000 tokens. &lt;s&gt; and &lt;/s&gt; mark the start
and end of a line or sentence. The n-grams that are not listed have a total weight of
{report["unlisted_weight"]:+.3g}.</p>
<h3>For the same speaker</h3>{_build_ngram_table(report["ngrams_for"], sizes)}
<h3>Against the same speaker</h3>{_build_ngram_table(report["ngrams_against"], sizes)}
<h2>Topic overlap</h2>{_build_topic_overlap(report)}
<h2>Questioned text</h2>
<p>The listed n-grams are marked as <mark class="for">for</mark> or
<mark class="against">against</mark>. Where they overlap, the sum of their weights decides.</p>
<div class="text">{_highlight_text(report)}</div>
<p><small>pylsaspk {report["version"]}, method {report["method"]}, score {score}, models
{report["models_fingerprint"]}</small></p>
</html>
""")


def _render_template(value: object, format_spec: str = "") -> str:
    """Render a template or a list of them. Only the literal parts of a template are markup."""
    match value:
        case Template():
            return "".join(
                _render_template(part.value, part.format_spec)
                if isinstance(part, Interpolation)
                else part
                for part in value
            )
        case list():
            return "".join(map(_render_template, value))
    text = format(value, format_spec)
    return html.escape(re.sub(r"[^\t\n]+", lambda run: escape_control_characters(run[0]), text))


def _build_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Template:
    def build_cell(cell: object) -> Template:
        return t"<td>{cell:,}</td>" if isinstance(cell, int) else t"<td><bdi>{cell}</bdi></td>"

    if not (body := [t"<tr>{list(map(build_cell, row))}</tr>\n" for row in rows]):
        return t"<p>None.</p>"
    return t"<table><thead><tr>{[t'<th>{name}</th>' for name in header]}</tr></thead>{body}</table>"


def _format_ratio(ratio: float) -> str:
    return f"{float(f'{ratio:.3g}'):,g}"


def _build_result(report: Record) -> Template:
    if (ratio := report["likelihood_ratio"]) is None:
        return t""
    hypotheses = ["the known speaker", "another speaker from the reference population"]
    supported, alternative = hypotheses if ratio >= 1 else hypotheses[::-1]
    return t"""<p class="result"><b>LR = {_format_ratio(ratio)}</b> &emsp;
log<sub>10</sub> LR = {report["log10_lr"]:+.2f} (base 10) &emsp;
ln LR = {report["ln_lr"]:+.2f} (base e)</p>
<p>The score is {_format_ratio(max(ratio, 1 / ratio))} times as likely if {supported} produced the
questioned text as if {alternative} did. This is not the probability of either hypothesis, which
also depends on the prior odds. The calibration limits the ratio to about
{_format_ratio(math.exp(MAX_LLR))} in either direction.</p>"""


def _build_validation(validation: Record | None, log10_lr: float | None) -> Template:
    if validation is None:
        return t""
    targets, nontargets = (np.array(validation[f"{k}_log10_lrs"]) for k in ("target", "nontarget"))
    labels = np.repeat([True, False], [len(targets), len(nontargets)])
    curve = metrics.curve(np.append(targets, nontargets) * np.log(10), labels)
    ax = metrics.plot_tippett({"Cross-validated trials": curve})
    comparison = t""
    if log10_lr is not None:
        ax.axvline(log10_lr, color="#b00", linestyle="--", label=f"This case ({log10_lr:+.2f})")
        comparison = t"""The ratio is at least as high as in this case for
{int((nontargets >= log10_lr).sum()):,} of the non-target trials, and at least as low for
{int((targets <= log10_lr).sum()):,} of the target trials."""
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    image, figure = io.BytesIO(), ax.get_figure(root=True)
    assert figure is not None
    figure.set_size_inches(7.5, 4.2)
    figure.savefig(image, format="png", dpi=200)
    return t"""<h2>Tippett plot</h2>
<img width="750" alt="Tippett plot of the cross-validated trials"
  src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}">
<p>The reference population is {validation["speaker_count"]} {validation["source"]} speakers, who
give {len(targets):,} target (same-speaker) and {len(nontargets):,} non-target trials. {comparison}
The trials share speakers and texts, and the calibration was fitted on them, so they are not an
independent validation.</p>"""


def _build_ngram_table(evidence: Sequence[Record], sizes: Record) -> Template:
    def format_count(entry: Record, sample: str) -> str:
        count = entry[f"{sample}_count"]
        return f"{count:,} ({1000 * count / max(sizes[sample]['token_count'], 1):.2f})"

    rows = (
        [entry["ngram"], f"{entry['weight']:+.3g}", *(format_count(entry, name) for name in sizes)]
        for entry in evidence
    )
    return _build_table(("N-gram", "Weight", *map(str.capitalize, sizes)), rows)


def _build_topic_overlap(report: Record) -> Template:
    if (penalty := report["topic_penalty"]) is None:
        summary = t"These models do not correct for a shared topic, which can raise the score."
    elif penalty:
        summary = t"""The texts share more content words than is usual between speakers, so
{penalty:.3g} was subtracted from the score before cohort normalization."""
    else:
        summary = t"No penalty for a shared topic was subtracted from the score."
    header = "Word", "Questioned count", "Known texts", "Background texts"
    table = _build_table(header, (list(entry.values()) for entry in report["shared_words"]))
    return t"""<p>{summary} These words occur in both the questioned and the known texts, and in
fewer than half of the background texts:</p>{table}"""


def _highlight_text(report: Record) -> list[Template]:
    """Split the text at every end of a span, and mark each segment that an n-gram covers."""
    text, evidence = report["text"], report["ngrams_for"] + report["ngrams_against"]
    entries_by_offset = defaultdict[int, list[Record]](list)
    boundaries = {0, len(text)}
    for entry in evidence:
        for start, stop in entry["spans"]:
            boundaries |= {start, stop}
            for offset in range(start, stop):
                entries_by_offset[offset].append(entry)
    segments = []
    for start, stop in pairwise(sorted(boundaries)):
        segment = text[start:stop].replace("\r\n", "\n")
        if entries := entries_by_offset.get(start):
            style = "for" if sum(entry["weight"] for entry in entries) > 0 else "against"
            title = "; ".join(f"{entry['ngram']}: {entry['weight']:+.3g}" for entry in entries)
            segments.append(t'<mark class="{style}" title="{title}">{segment}</mark>')
        else:
            segments.append(t"{segment}")
    return segments
