"""The file of --report: a grid of plots and, in HTML, the summary.

matplotlib is an extra and is slow to import, so `cautious.plots` is imported only on use.
"""

import base64
import html
import io
import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .._io.outputs import writing
from .._utils.messages import printable
from ..evaluation._backtest_report import MARK
from ..evaluation._report import Section
from ..evaluation._tags import score_tags
from ._summary import HeldOutRow

#: A function of `cautious.plots` that has been given all its arguments but ``ax``.
Panel = Callable[..., Any]

_FORMATS = "html", "htm", "png", "pdf", "svg"
_N_COLUMNS = 2
_PANEL_WIDTH = 6  # in inches
_PANEL_HEIGHT = 4.8
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>cautious report</title>
<style>
body {{ font-family: sans-serif; margin: 2em }}
img {{ max-width: 100%; margin-top: 1.5em }}
h2 {{ font-size: 1.15em; margin: 1.6em 0 0.5em }}
p {{ margin: 0.3em 0; max-width: 60em }}
p.detail {{ margin-left: 1.5em }}
table {{ border-collapse: collapse; margin-bottom: 0.6em; font-variant-numeric: tabular-nums }}
table ~ p {{ color: #555; font-size: 0.9em }}
th, td {{ border-bottom: 1px solid #ccc; padding: 0.3em 0.7em; text-align: right }}
.name {{ text-align: left }}
.over {{ color: #b00020; font-weight: bold }}
</style>
<h1>cautious report</h1>
{text}
<img alt="Plots of how well the model does" src="data:image/svg+xml;base64,{picture}">
</html>
"""


def check_report(path: str | None) -> None:
    """Before any work, check that a report of this name can be drawn, if one is wanted."""
    if not path:
        return
    from .. import plots  # noqa: F401 (its ImportError says how to install matplotlib)

    if _format_of(path) not in _FORMATS:
        raise ValueError(f"{path}: the name of a report ends in .html, .png, .pdf or .svg")


def accuracy_panels(
    model: Any,
    held_out: Sequence[HeldOutRow],
    max_error: float | None,
    learning_curve: Sequence[tuple[int, bool]] = (),
) -> list[Panel]:
    """Return the plots of how often a model is right.

    `learning_curve` has an entry for each of some predictions: the number of labels that had been
    learned, and whether it was right.
    """
    from .. import plots

    panels: list[Panel] = []
    if held_out:
        confidence = [row.confidence for row in held_out]
        is_right = [row.is_right for row in held_out]
        labels = [row.labels for row in held_out]
        predictions = [row.prediction for row in held_out]
        panels.append(partial(plots.error_coverage, confidence, is_right, max_error=max_error))
        if hasattr(model, "predict_proba"):
            panels.append(partial(plots.calibration, confidence, is_right))
        panels.append(partial(plots.confusion, labels, predictions))
    if learning_curve:
        n_labels, was_right = zip(*learning_curve, strict=True)
        panels.append(partial(plots.learning_curve, n_labels, was_right))
    return panels


def tag_panels(held_out: Sequence[HeldOutRow]) -> list[Panel]:
    """Return the plots for a tagger. A row is right if all its tags are."""
    from .. import plots

    if not held_out:
        return []
    truth = [row.labels for row in held_out]
    predicted = [row.prediction or () for row in held_out]
    report = score_tags(truth, predicted, [row.abstained for row in held_out])
    is_right = [set(tags) == set(others) for tags, others in zip(truth, predicted, strict=True)]
    return [
        partial(plots.error_coverage, [row.confidence for row in held_out], is_right),
        partial(plots.tag_scores, report),
    ]


def write_report(
    path: str, summary: Sequence[str], panels: Sequence[Panel], sections: Sequence[Section] = ()
) -> None:
    """Draw the panels into a file, in the format that its name says. Only HTML has the text."""
    if not panels:
        raise ValueError(f"{path}: a report needs some labelled rows to test predictions on")
    file_format = _format_of(path)
    if file_format in ("html", "htm"):
        parts = [_element("pre", *summary)] if summary else []
        parts += map(_section_html, sections)
        page = _PAGE.format(
            text="\n".join(parts),
            picture=base64.b64encode(_render(panels, "svg")).decode(),
        )
        content = page.encode()
    else:
        content = _render(panels, file_format)
    with writing(path) as file:
        file.write(content)


def _element(tag: str, *lines: str, style: str = "") -> str:
    """Return an element that holds plain text. `style` is its class."""
    text = html.escape("\n".join(map(printable, lines)))
    return f'<{tag} class="{style}">{text}</{tag}>' if style else f"<{tag}>{text}</{tag}>"


def _section_html(section: Section) -> str:
    def row_html(tag: str, cells: Sequence[str]) -> str:
        names = [_element(tag, cell, style="name") for cell in cells[: section.n_names]]
        figures = [
            _element(tag, cell, style="over" if cell.startswith(MARK) else "")
            for cell in cells[section.n_names :]
        ]
        return f"<tr>{''.join(names + figures)}</tr>"

    parts = [_element("h2", section.title)]
    if section.header:
        rows = [row_html("td", row) for row in section.rows]
        parts += ["<table>", row_html("th", section.header), *rows, "</table>"]
    for note in section.notes:
        parts.append(_element("p", note.strip(), style="detail" if note.startswith(" ") else ""))
    return "\n".join(["<section>", *parts, "</section>"])


def _format_of(path: str) -> str:
    return Path(path).suffix.lower().removeprefix(".")


def _render(panels: Sequence[Panel], image_format: str) -> bytes:
    import matplotlib
    from matplotlib.figure import Figure

    n_rows = math.ceil(len(panels) / _N_COLUMNS)
    figure = Figure((_PANEL_WIDTH * _N_COLUMNS, _PANEL_HEIGHT * n_rows), layout="constrained")
    for position, panel in enumerate(panels, 1):
        panel(ax=figure.add_subplot(n_rows, _N_COLUMNS, position))

    image = io.BytesIO()
    # In SVG, text stays text, so the reader's fonts draw the scripts that matplotlib's lack.
    with (
        matplotlib.rc_context({"svg.fonttype": "none"}),
        warnings.catch_warnings(record=True) as caught,
    ):
        figure.savefig(image, format=image_format)
    lacks_glyphs = any("Glyph" in str(warning.message) for warning in caught)
    if lacks_glyphs and image_format != "svg":
        warnings.warn("the plots' font lacks some labels' letters; .html shows them", stacklevel=1)
    return image.getvalue()
