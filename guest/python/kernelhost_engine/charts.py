"""
A matplotlib figure as data, read back from what it draws. The shape is the E2B SDK's.

Whatever cannot be read back for certain is "unknown", and whatever is left out sets "truncated".
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.container import BarContainer, ErrorbarContainer, StemContainer
from matplotlib.patches import PathPatch, Wedge

from .chart_axes import SLACK, Legend, Places, Scale, colour_of, own_label, rgb
from .rich import INDEX_OF_LINE, strict

MAX_AXES = 64
MAX_ELEMENTS = 1000
MAX_POINTS = 20_000  # in one chart; past it, series are thinned evenly

UNIT = re.compile(r"\s\((.*?)\)\s*$|\[(.*?)\]\s*$")

Data = dict[str, Any]


class Unreadable(Exception):
    """The numbers that were drawn are not the user's."""


def describe_figure(figure: Any) -> Data:
    drawn = [
        each for each in figure.axes if each.get_visible() and each.get_label() != "<colorbar>"
    ]
    drawn += [inset for each in drawn for inset in each.child_axes if inset.has_data()]
    charts = [_describe_axes(axes) for axes in drawn[:MAX_AXES]]
    title = figure._suptitle and figure._suptitle.get_text() or None
    if len(charts) == 1:
        return {**charts[0], "title": charts[0]["title"] or title}
    return {
        "type": "superchart" if charts else "unknown",
        "title": title,
        "elements": charts,
        "truncated": len(drawn) > MAX_AXES,
    }


def _describe_axes(axes: Any) -> Data:
    title = next(filter(None, map(axes.get_title, ("center", "left", "right"))), None)
    try:
        return {"title": title, **Drawing(axes).describe()}
    except Unreadable:
        return {"type": "unknown", "title": title, "elements": []}


def _describe_axis(scale: Scale) -> Data:
    label = scale.axis.get_label_text() or None
    unit = label and UNIT.search(label)
    facts = {
        "label": label,
        "unit": unit[1] or unit[2] if unit else None,
        "scale": scale.kind,
        "ticks": list(map(scale.read, scale.ticks)),
        "tick_labels": scale.tick_labels,
    }
    return {f"{scale.axis.axis_name}_{key}": value for key, value in facts.items()}


class Drawing:
    """One set of axes, with its artists sorted into data and decoration."""

    def __init__(self, axes: Any) -> None:
        if axes.name != "rectilinear":
            raise Unreadable
        self.axes, self.scales = axes, (Scale(axes.xaxis), Scale(axes.yaxis))
        self.groups = [each for each in axes.containers if isinstance(each, BarContainer)]
        self.clouds = [
            each
            for each in axes.collections
            if isinstance(each, PathCollection)
            and each.get_visible()
            and each.get_offset_transform() == axes.transData
            and len(each.get_offsets())
        ]
        # Rules such as axhline's are not placed by the data.
        self.strokes = [
            line
            for line in axes.lines
            if line.get_visible()
            and line.get_transform() == axes.transData
            and len(line.get_xydata())
        ]
        self.owners: dict[Any, Any] = {}  # the containers that hold some lines' labels
        trimmings = {line for line in self.strokes if self._is_interval(line)}
        self.has_intervals = bool(trimmings)
        for each in axes.containers:
            if isinstance(each, (ErrorbarContainer, StemContainer)):
                self.owners[each[0]] = each
                trimmings.update(set(each.get_children()) - {each[0]})
        self.lines = [line for line in self.strokes if line not in trimmings]
        self.wedges = [each for each in axes.patches if isinstance(each, Wedge)]
        series = [*self.lines, *self.clouds, *self.groups, *self.wedges, *self.owners.values()]
        self.legend = Legend(axes, set(map(own_label, series)))
        self.cut = False

    def _is_interval(self, line: Any) -> bool:
        """seaborn draws a category's error bar as a line like any other."""
        points = line.get_xydata()
        if own_label(line) or line.get_linestyle() == "None" or len(points) < 2:
            return False
        slots = (np.unique(np.round(each[np.isfinite(each)])) for each in points.T)
        named = (each.categories or (self.groups and each.names()) for each in self.scales)
        return any(len(used) <= 1 and names for used, names in zip(slots, named))

    def describe(self) -> Data:
        """The first kind that is found names the chart."""
        dots = [line for line in self.lines if line.get_linestyle() == "None"]
        joined = len(self.lines) > len(dots)
        for kind, found, others in (
            ("pie", self._wedges(), False),
            ("box_and_whisker", self._boxes(), self.groups or self.clouds),
            ("bar", self._bars(), self.lines or self.clouds),
            (
                "scatter",
                self._series([*self.clouds, *dots] if self.clouds else [], "Group"),
                joined,
            ),
            ("line", self._series(self.lines if joined else [], "Line"), False),
            ("scatter", self._series(dots, "Group"), False),
        ):
            if elements := list(islice(found, MAX_ELEMENTS + 1)):
                self.cut |= bool(others) or len(elements) > MAX_ELEMENTS
                chart: Data = {"type": kind, "elements": elements[:MAX_ELEMENTS]}
                for scale in () if kind == "pie" else self.scales:
                    chart.update(_describe_axis(scale))
                if kind in ("line", "scatter"):
                    self._read_points(chart)
                return {**chart, "truncated": self.cut}
        raise Unreadable

    def _name(self, labelled: Any, painted: Any, fallback: str) -> str:
        label = own_label(labelled)
        if label in self.legend.taken:
            return str(label)
        return self.legend.name(colour_of(painted), painted) or label or fallback

    def _series(self, artists: list[Any], word: str) -> Iterator[Data]:
        stacked = getattr(self.axes, "_stacker_pos_prior", None) and len(artists) > 1
        shapes = not all(
            isinstance(c, (PathCollection, LineCollection)) for c in self.axes.collections
        )
        if artists and (stacked or (self.has_intervals and shapes)):  # sums; violins
            raise Unreadable
        for number, artist in enumerate(artists):
            is_cloud = isinstance(artist, PathCollection)
            if is_cloud and (parts := self._by_colour(artist)):
                yield from parts
                continue
            yield {
                "label": self._name(self.owners.get(artist, artist), artist, f"{word} {number}"),
                "points": artist.get_offsets() if is_cloud else artist.get_xydata(),
                "index": INDEX_OF_LINE.get(artist),
            }

    def _by_colour(self, cloud: Any) -> list[Data]:
        """Nothing unless the legend names every colour in it."""
        cloud.update_scalarmappable()
        points, painted = cloud.get_offsets(), cloud.get_facecolor()
        if len(painted) != len(points) or not self.legend.entries:
            return []
        colours, which = np.unique(painted, axis=0, return_inverse=True)
        if not 1 < len(colours) <= len(self.legend.entries):
            return []
        names = [self.legend.name(rgb(colour), cloud) for colour in colours]
        order = [text for _, text in self.legend.entries]
        parts = [{"label": n, "points": points[which.ravel() == i]} for i, n in enumerate(names)]
        return sorted(parts, key=lambda part: order.index(part["label"])) if all(names) else []

    def _read_points(self, chart: Data) -> None:
        step = -(-sum(len(series["points"]) for series in chart["elements"]) // MAX_POINTS)
        across, up = self.scales
        for series in chart["elements"]:
            points, index = series["points"], series.pop("index", None)
            places = points[::step, 0]
            if index is not None and len(index) == len(points) and index.dtype.kind not in "iuf":
                xs = [_key_text(key) for key in index[::step]]
                chart["x_scale"] = "categorical" if across.is_numeric else across.kind
            elif across.frequency:  # which day of a month it was, pandas has not kept
                xs = [str(across.period(x)).replace(" ", "T") for x in places]
            else:
                xs = list(map(across.read, places))
            series["points"] = [[x, up.read(y)] for x, y in zip(xs, points[::step, 1])]
        self.cut |= step > 1

    def _wedges(self) -> Iterator[Data]:
        for wedge in self.wedges:
            angle = strict(round(abs(float(wedge.theta2 - wedge.theta1)), 4))
            label = own_label(wedge) or self._name(wedge, wedge, "")
            yield {"label": label, "angle": angle, "radius": strict(wedge.r)}

    def _bars(self) -> Iterator[Data]:
        groups = [group for group in self.groups if len(group)]
        sides = {int(group.orientation == "horizontal") for group in groups}
        if not sides:
            return
        side = sides.pop()
        if sides or not self.scales[1 - side].is_numeric:
            raise Unreadable
        places = Places(self.scales[side])
        spans = [np.array([_span_of(bar, side) for bar in group]) for group in groups]
        shared = _shared_places(spans, places)
        for number, group in enumerate(groups):
            for i, bar in enumerate(group):
                low, high = spans[number][i]
                yield {
                    "label": places.label(low, high, shared.get(i)),
                    "group": self._name(group, bar, f"Group {number}"),
                    "value": strict(bar.get_width() if side else bar.get_height()),
                }

    def _boxes(self) -> Iterator[Data]:
        """matplotlib keeps no record of a box plot, so this looks for outlines with whiskers."""
        patches = [each for each in self.axes.patches if isinstance(each, PathPatch)]
        outlines = [(each, each.get_path().vertices) for each in patches]
        outlines += [(each, each.get_xydata()) for each in self.strokes]
        for artist, outline in outlines:
            if len(outline) in (5, 6, 11, 12) and np.allclose(outline[0], outline[-1]):
                if box := self._box(outline, 0) or self._box(outline, 1):
                    group = self.legend.name(colour_of(artist), artist)
                    yield {**box, "group": group} if group else box

    def _box(self, outline: Any, side: int) -> Data | None:
        """`side` is the axis along which the boxes stand side by side."""
        low, high = outline[:, side].min(), outline[:, side].max()
        whiskers, crossbars = [], []
        outliers: list[float] = []
        for line in self.strokes:
            places, values = line.get_xydata()[:, side], line.get_xydata()[:, 1 - side]
            if not abs(places.mean() - (low + high) / 2) < (high - low) / 100:
                continue
            if line.get_linestyle() == "None":
                is_mean = line.get_marker() == rcParams["boxplot.meanprops.marker"]
                outliers = outliers if is_mean and len(values) == 1 else list(values)
            elif len(values) == 2 and places[0] == places[1]:
                whiskers += list(values)
            elif len(values) == 2 and values[0] == values[1]:
                crossbars.append(values[0])
        for end in whiskers[1::2]:  # each whisker ends in a cap, unless caps are off
            if end in crossbars and len(crossbars) > 1:
                crossbars.remove(end)
        if len(whiskers) != 4 or not crossbars:
            return None
        if not self.scales[1 - side].is_numeric:
            raise Unreadable
        first, least, third, most = whiskers
        outliers = [value for value in outliers if not least <= value <= most]
        self.cut |= len(outliers) > MAX_ELEMENTS
        return {
            "label": Places(self.scales[side]).label(low, high),
            "min": strict(least),
            "first_quartile": strict(first),
            "median": strict(crossbars[0]),
            "third_quartile": strict(third),
            "max": strict(most),
            "outliers": list(map(strict, outliers[:MAX_ELEMENTS])),
        }


def _key_text(key: Any) -> Any:
    if isinstance(key, tuple):
        return "(" + ", ".join(str(strict(part)) for part in key) + ")"
    return strict(getattr(key, "start_time", key))


def _span_of(bar: Any, side: int) -> list[float]:
    start = bar.get_xy()[side]
    return sorted([start, start + (bar.get_height() if side else bar.get_width())])


def _shared_places(spans: list[Any], places: Places) -> dict[int, float]:
    """Where the groups' Nth bars stand together at one name, its place for each N."""
    if len({len(each) for each in spans}) > 1 or np.allclose(spans, spans[0], 0, SLACK):
        return {}
    every, found = np.array(spans), {}
    for i in range(every.shape[1]):
        low, high = every[:, i].min(), every[:, i].max()
        place = places.within(low, high)
        touching = high - low <= np.diff(every[:, i]).sum() + SLACK
        if place is not None and (touching or abs(place - (low + high) / 2) < SLACK):
            found[i] = place
    return found
