"""How to cut up a drawn figure and stack its panels for a phone, which costs far less than drawing it again."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

_MARGIN = 3  # pixels, as are all lengths here
_OVERHANG = 30  # of a last tick's label
_GAP = 14
_WORTH_IT = 0.8  # the widest that a stack may be, as a share of the figure

type Piece = tuple[Bbox, float, float]  # a part of the picture, and how far right and up it moves


def stacked(figure: Figure) -> list[list[int]]:
    """Return the pieces of the narrow form, or none if it gains little. The figure must just have been drawn.

    A piece is its left, top, width and height in the picture, and then its new left and top.
    """
    panels = list({each.bbox.bounds: each for each in figure.axes if each.get_visible()}.values())
    if not panels or any(each.get_subplotspec() is None and each.get_label() != "<colorbar>" for each in panels):
        return []
    legends = [legend.get_window_extent().padded(_MARGIN) for legend in figure.legends]
    words = [each for each in figure.texts if each.get_text()]
    upright = [each.get_window_extent().padded(1) for each in words if each.get_rotation()]
    level = [each.get_window_extent().padded(_MARGIN) for each in words if not each.get_rotation()]
    boxes = {each: _box(each) for each in panels}
    taken = [*boxes.values(), *legends]
    boxes = {each: _widened(box, taken, figure.bbox.x1) for each, box in boxes.items()}
    blocks = [_block(each, boxes, upright) for each in panels] + [[(box, 0, 0)] for box in (*level, *legends)]
    pieces, top = [], 0.0
    for block in blocks:
        whole = Bbox.union([box.translated(right, up) for box, right, up in block])
        for box, right, up in block:
            place = box.x0 + right - whole.x0, top + whole.y1 - box.y1 - up
            pieces.append([round(each) for each in (box.x0, figure.bbox.y1 - box.y1, *box.size, *place)])
        top += whole.height + _GAP
    return pieces if max(piece[2] + piece[4] for piece in pieces) < _WORTH_IT * figure.bbox.width else []


def _box(axes: Axes) -> Bbox:
    """A drawing puts each axis's label beyond its ticks, even an empty one, so the ticks need not be measured."""
    texts = [*axes.get_children(), *([axes.xaxis.label, axes.yaxis.label] if axes.axison else [])]
    parts = [each for each in texts if isinstance(each, Text) and each.get_text() and each.get_visible()]
    boxes = [axes.bbox, *(each.get_window_extent() for each in [*parts, axes.get_legend()] if each)]
    if axes.axison and (axes.xaxis.get_label_position(), axes.yaxis.get_label_position()) == ("bottom", "left"):
        left = axes.yaxis.label.get_position()[0] + axes.yaxis.labelpad * axes.figure.dpi / 72
        boxes.append(Bbox.from_extents(left, axes.xaxis.label.get_position()[1], *axes.bbox.max))
    elif axes.axison:
        boxes += filter(None, [axes.get_tightbbox()])
    return Bbox.union(boxes).padded(_MARGIN)


def _widened(box: Bbox, others: Sequence[Bbox], edge: float) -> Bbox:
    beside = [each.x0 for each in others if each.x0 > box.x0 + box.width / 2 and _meet(each.intervaly, box.intervaly)]
    return Bbox.from_extents(max(box.x0, 0), box.y0, max(box.x1, min(box.x1 + _OVERHANG, edge, *beside)), box.y1)


def _block(axes: Axes, boxes: dict[Axes, Bbox], upright: Sequence[Bbox]) -> list[Piece]:
    """Return a panel with the ticks that it shares with its row or column, and any label at the figure's side."""
    own, block = axes.bbox, [(boxes[axes], 0.0, 0.0)]
    row = [each for each in boxes if _meet(each.bbox.intervaly, own.intervaly) and each.get_ylim() == axes.get_ylim()]
    if not _has_ticks(axes.yaxis) and _has_ticks((first := min(row, key=lambda each: each.bbox.x0)).yaxis):
        strip = Bbox.from_extents(boxes[first].x0, first.bbox.y0 - _GAP / 2, first.bbox.x0, first.bbox.y1 + _GAP / 2)
        block.append((strip, own.x0 - first.bbox.x0, 0))
    column = [
        each for each in boxes if _meet(each.bbox.intervalx, own.intervalx) and each.get_xlim() == axes.get_xlim()
    ]
    if not _has_ticks(axes.xaxis) and _has_ticks((last := min(column, key=lambda each: each.bbox.y0)).xaxis):
        strip = Bbox.from_extents(last.bbox.x0 - _GAP, boxes[last].y0, boxes[last].x1, last.bbox.y0)
        block.append((strip, 0, own.y0 - last.bbox.y0))
    left = min(box.x0 + right for box, right, _ in block)
    labelled = upright if axes.get_label() != "<colorbar>" else []
    return [*block, *((box, left - box.x1, (own.y0 + own.y1 - box.y0 - box.y1) / 2) for box in labelled)]


def _has_ticks(axis: Axis) -> bool:
    return any(tick.label1.get_visible() and tick.label1.get_text() for tick in axis.majorTicks)


def _meet(first: np.ndarray, second: np.ndarray) -> bool:
    return first[0] < second[1] and second[0] < first[1]
