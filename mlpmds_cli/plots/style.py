"""The look that every figure shares. A figure is drawn and saved inside `render`."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.rcsetup import cycler

from mlpmds_cli.progress import progress

DPI = 160
INK = "#1d2733"
MUTED = "#66727f"
RULE = "#d3d9df"
ABSENT = "#b4bcc4"
# Behind a text that may fall on something else.
PAPER = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.8}
PALETTE = (
    "#1f6fb2",
    "#e08214",
    "#1a9571",
    "#c9384a",
    "#7b57b5",
    "#36b0d0",
    "#8c613c",
    "#e079b4",
    "#9aa526",
    "#33415c",
)
# Light for little and dark for much, without the yellow that is lost on white.
SEQUENTIAL = ListedColormap(matplotlib.colormaps["viridis_r"](range(24, 256)))

# matplotlib's own font, then those that Linux, macOS and Windows have for the letters it lacks.
_FONTS = (
    *("DejaVu Sans", "Noto Sans CJK JP", "Droid Sans Fallback", "Arial Unicode MS"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)
_HEADING_INCHES = 0.72
_MARGIN_INCHES = 0.2
_SETTINGS: dict[Any, Any] = {
    "axes.edgecolor": RULE,
    "axes.labelcolor": MUTED,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "figure.dpi": DPI,
    "font.size": 9,
    "grid.color": RULE,
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "mlpmds",
    "text.color": INK,
    "text.parse_math": False,  # a user's dollar signs are not mathematics
    "xtick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.color": RULE,
    "ytick.labelcolor": MUTED,
}
# No date, so that the same input gives the same bytes.
_METADATA: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def new_figure(width: float, height: float, title: str, subtitle: str = "") -> Figure:
    """An empty figure of this size in inches, which lays its axes out under a heading."""
    figure = Figure(figsize=(width, height))
    left = _MARGIN_INCHES / width
    figure.text(left, 1 - 0.34 / height, title, size=13, weight="bold")
    figure.text(left, 1 - 0.57 / height, subtitle, color=MUTED)
    below = (0, 0, 1, 1 - _HEADING_INCHES / height)
    figure.set_layout_engine("constrained", rect=below, w_pad=_MARGIN_INCHES, h_pad=0.1)
    return figure


def label(value: object, longest: int = 36) -> str:
    """A user's value as one short line of printable text."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    return text if len(text) <= longest else text[: longest - 1] + "…"


@progress("Drawing")
def render(draw: Callable[[], Figure], image_format: str) -> bytes:
    """The figure that `draw` makes, in the shared style, as a PNG, SVG or PDF file."""
    image = io.BytesIO()
    installed = [name for name in _FONTS if name in fontManager.get_font_names()]
    with matplotlib.rc_context(_SETTINGS | {"font.family": installed}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        draw().savefig(image, format=image_format, metadata=_METADATA.get(image_format))
    return image.getvalue()
