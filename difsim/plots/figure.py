"""A figure with its caption, which needs no pyplot."""

import html
import warnings
from base64 import b64encode
from collections.abc import Iterable, Sequence
from io import BytesIO
from math import ceil
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from difsim.plots.style import WIDTH, inches, shortened, styled


class Plot(Figure):
    """A matplotlib figure. ``caption`` says what it shows, and what it leaves out."""

    caption = ""

    def __init__(self, height: float, width: float = WIDTH) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    # Ticks are made, and fonts chosen, only when a figure is drawn.
    def draw(self, renderer: RendererBase) -> None:
        styled(super().draw)(renderer)

    def savefig(self, *args: Any, **options: Any) -> None:
        styled(super().savefig)(*args, **options)

    def panels(self, count: int, across: int, **options: Any) -> list[Axes]:
        """Axes in reading order. The last row may be short."""
        grid = self.subplots(ceil(count / across), across, squeeze=False, **options).ravel()
        for spare in grid[count:]:
            spare.remove()
        for lowest in grid[max(count - across, 0) : count]:
            lowest.tick_params(labelbottom=True)
        return list(grid[:count])

    def key(self, handles: Sequence[Line2D], names: Iterable[str], title: str = "") -> None:
        """A legend above the panels, in even rows."""
        labels = shortened(names, 44)
        entry = 0.6 + inches(labels)
        rows = ceil(len(labels) / max(self.get_figwidth() // entry, 1))
        lines = any(handle.get_linestyle() != "None" for handle in handles)
        self.legend(
            handles,
            labels,
            loc="outside upper center",
            ncols=ceil(len(labels) / rows),
            title=title,
            handlelength=3 if lines else 1,
        )
        self.set_figheight(self.get_figheight() + 0.17 * (rows + bool(title)) + 0.1)

    def data_url(self) -> str:
        """The figure as SVG. Its text stays text, so a browser draws any script's letters."""
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
            svg = self._saved(format="svg", metadata=blank)
        return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"

    def _saved(self, **options: Any) -> bytes:
        buffer = BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            self.savefig(buffer, **options)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        """For a notebook that is exported to PDF."""
        return self._saved(format="png", dpi=150)

    def _repr_html_(self) -> str:
        return (
            f'<figure class="tex2jax_ignore mathjax_ignore"><img alt="" src="{self.data_url()}">'
            f"<figcaption>{html.escape(self.caption)}</figcaption></figure>"
        )
