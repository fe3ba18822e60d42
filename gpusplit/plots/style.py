"""What all figures share."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from gpusplit.io.labels import printable

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLORS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442"]
_SETTINGS: Any = {
    "text.parse_math": False,  # A taxon named $x$ stays text.
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "gpusplit",
}
_MOST_IN_LEGEND = 16


def styled() -> Any:
    """A context, or decorator, with the figures' settings."""
    return matplotlib.rc_context(_SETTINGS)


def new_figure(width: float, height: float) -> Figure:
    """An empty figure, in inches."""
    return Figure((width, height), layout="constrained")


def colors(count: int) -> list[Any]:
    """A colour for each of some runs or clusters."""
    if count <= len(_COLORS):
        return list(_COLORS[:count])
    return list(matplotlib.colormaps["viridis"](np.linspace(0, 1, count)))


def short(text: str, most: int = 40) -> str:
    """A label that fits, with its middle left out if need be."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def add_legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    """A legend under the plots, where it hides nothing."""
    if 1 < len(names) <= _MOST_IN_LEGEND:
        labels = [f" {short(name)}" for name in names]
        per_row = max(1, int(figure.get_figwidth() * 13 / (8 + max(map(len, labels)))))
        figure.legend(handles, labels, loc="outside lower center", ncols=per_row)


def render(figure: Figure, kind: str) -> bytes:
    """A figure as ``svg``, ``png`` or ``pdf``."""
    buffer = io.BytesIO()
    with styled(), warnings.catch_warnings():
        if kind == "svg":  # The viewer's fonts draw the text.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(
            buffer, format=kind, dpi=130, metadata={"Date": None} if kind == "svg" else {}
        )
    return buffer.getvalue()
