"""How a frame draws itself in a notebook."""

import io
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from liveoct import ArraySpec, Axis, DescribedFrame
from liveoct_plugins.export.png import Png
from liveoct_plugins.render import picture

_MAX_PANES = 4
_PANE_INCHES = (9, 3)


def as_png(frame: DescribedFrame) -> bytes | None:
    """The picture of a `.png` export. A frame with no image, such as raw spectra, gets a plain plot of each array."""
    if "intensity" in frame:
        return _exported(frame)
    names = [name for name, array in frame.arrays.items() if array.ndim in (1, 2) and array.size]
    if not names:
        return None
    file = io.BytesIO()
    _plain_figure(frame, names[:_MAX_PANES]).savefig(file, format="png")
    return file.getvalue()


def _exported(frame: DescribedFrame) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "frame.png")
        export = Png(path=path)
        export.prepare(frame.description)
        export.write(frame)
        export.close(complete=True)
        return path.read_bytes()


def _plain_figure(frame: DescribedFrame, names: list[str]) -> Figure:
    width, height = _PANE_INCHES
    figure = Figure((width, height * len(names)), layout="constrained")
    panes = figure.subplots(len(names), squeeze=False).ravel()
    for pane, name in zip(panes, names, strict=True):
        spec = frame.description.arrays.get(name, ArraySpec())
        pane.set_title(spec.label or name, loc="left", fontsize=10, parse_math=False)
        _plot(pane, picture.as_real(frame[name]), spec)
    figure.suptitle(f"{frame.description.origin}, frame {frame.header.seq}")
    return figure


def _plot(pane: Axes, values: np.ndarray, spec: ArraySpec) -> None:
    """The first axis runs across, as in a B-scan."""
    if spec.axes:
        axes = [spec[index] for index in range(values.ndim)]
    else:
        axes = [Axis(name="index", size=size) for size in values.shape]
    across = axes[0]
    pane.set_xlabel(f"{across.name} ({across.unit})", parse_math=False)
    if values.ndim == 1:
        pane.plot(across.values(), values)
        pane.set_ylabel(spec.unit, parse_math=False)
        return
    down = axes[1]
    left, right = across.edges()
    top, bottom = down.edges()
    image = pane.imshow(values.T, extent=(left, right, bottom, top), aspect="auto", cmap="gray")
    pane.patch.set_hatch("////")  # where values are NaN
    pane.set_ylabel(f"{down.name} ({down.unit})", parse_math=False)
    pane.figure.colorbar(image, ax=pane, pad=0.02).set_label(spec.unit, parse_math=False)
