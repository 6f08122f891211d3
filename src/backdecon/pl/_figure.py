"""What all plots share: axes, colours, literal text, and showing or saving."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from backdecon._core.kernels import import_scanpy
from backdecon._core.messages import listed
from backdecon._store.results import UNKNOWN

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

Palette: TypeAlias = str | Sequence[str] | Mapping[str, str] | None
Save: TypeAlias = bool | str | PathLike[str] | None

INCHES_PER_CHARACTER = 0.085
LEGEND_ROWS = 20


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Return the user's axes, or those of a new figure of this size in inches."""
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def finish(drawn: Axes, given: object, show: bool | None, save: Save, name: str) -> None:
    """Save and show the figure as asked; without a wish, as scanpy would."""
    import matplotlib.pyplot as plt

    if save is True or (isinstance(save, str) and re.fullmatch(r"\.\w+", save)):
        settings = import_scanpy().settings
        folder = Path(settings.figdir)
        folder.mkdir(parents=True, exist_ok=True)
        save = folder / (f"{name}.{settings.file_format_figs}" if save is True else name + save)
    if save:
        drawn.get_figure(root=True).savefig(save, dpi=150, bbox_inches="tight")  # type: ignore[union-attr]
    if show is None:
        autoshow = sys.modules["scanpy"].settings.autoshow if "scanpy" in sys.modules else True
        show = autoshow and given is None and plt.get_backend().lower() != "agg"
    if show:
        plt.show()


def check_choice(argument: str, value: object, choices: Sequence[object]) -> None:
    """Refuse a value that is not among the choices, before anything is drawn."""
    if value not in choices:
        named = listed([choice for choice in choices if choice is not None], 40)
        raise ValueError(f"`{argument}` must be one of {named}, found {value!r}.")


def literal(text: object) -> str:
    """Keep matplotlib from reading a name as a formula."""
    return str(text).replace("$", r"\$")


def text_width(names: Iterable[object]) -> float:
    """Estimate the inches that the longest name needs."""
    return INCHES_PER_CHARACTER * max((len(str(name)) for name in names), default=0)


def legend_width(names: Sequence[object]) -> float:
    """Estimate the inches that `side_legend` needs."""
    return (text_width(names) + 0.6) * -(-len(names) // LEGEND_ROWS)


def side_legend(ax: Axes, handles: Sequence[Artist], names: Sequence[object], title: str | None = None) -> None:
    """Put a legend to the right of the axes."""
    legend = ax.legend(
        handles,
        ["name"] * len(names),  # matplotlib would leave out a name that starts with an underscore
        title=title and literal(title),
        ncols=-(-len(names) // LEGEND_ROWS),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(literal(name))


def colours(names: Sequence[str], palette: Palette = None, stored: Mapping[str, str] | None = None) -> list[str]:
    """Give each name a colour: from the palette, else the one stored for it, else an unused one of scanpy's."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    if isinstance(palette, str):
        colormap = colormaps[palette]
        is_qualitative = len(names) <= colormap.N <= 20
        return [to_hex(colormap(i if is_qualitative else i / max(len(names) - 1, 1))) for i in range(len(names))]
    if palette is not None and not isinstance(palette, Mapping):
        return [to_hex(palette[i % len(palette)]) for i in range(len(names))]
    grey = {UNKNOWN: "lightgrey"} if UNKNOWN in names else {}
    known = {name: to_hex(colour) for name, colour in (grey | {**(stored or {}), **(palette or {})}).items()}
    spare = [colour for colour in _default_palette(len({*names, *known})) if colour not in known.values()] or ["grey"]
    others = [name for name in names if name not in known]
    known |= {name: spare[i % len(spare)] for i, name in enumerate(others)}
    return [known[name] for name in names]


def _default_palette(n: int) -> list[str]:
    from matplotlib import rcParams
    from matplotlib.colors import to_hex

    palette = rcParams["axes.prop_cycle"].by_key()["color"]
    if n > len(palette):
        palettes = import_scanpy().plotting.palettes
        palette = palettes.default_20 if n <= 20 else palettes.default_28 if n <= 28 else palettes.default_102
    return [to_hex(colour) for colour in palette]
