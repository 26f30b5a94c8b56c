"""From places on a matplotlib axis, and from colours, back to the user's values and names."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np
from matplotlib import colors, dates, ticker
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D

from .rich import strict

SLACK = 1e-9  # for places that are equal but for rounding


class Scale:
    """`kind` is "datetime", "categorical" or the name of a scale of numbers."""

    def __init__(self, axis: Any) -> None:
        self.axis = axis
        converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
        name = type(converter).__name__
        self.frequency = "Period" in name and (getattr(axis, "freq", None) or axis.axes.freq)
        self.categories: dict[float, str] = {}
        self.kind: str = axis.get_scale()
        if self.frequency or "Date" in name:
            self.kind = "datetime"
        elif "Category" in name:
            self.kind = "categorical"
            self.categories = {place: str(text) for text, place in axis.units._mapping.items()}
        self.ticks = list(axis.get_majorticklocs())
        self.tick_labels = list(map(str, axis.get_major_formatter().format_ticks(self.ticks)))
        if self.kind == "linear" and self._is_slotted():
            self.kind, self.categories = "categorical", self.names()
        self.is_numeric = self.kind not in ("datetime", "categorical")

    def _is_slotted(self) -> bool:
        """seaborn before 0.13 draws categories at 0, 1, 2 on an axis that just holds them."""
        places = sorted(self.names())
        return (
            not self.axis.axes.containers
            and places == list(range(max(len(places), 1)))
            and sorted(self.axis.get_view_interval()) == [-0.5, len(places) - 0.5]
        )

    def read(self, place: Any) -> Any:
        if not np.isfinite(place):
            return None
        if self.frequency:
            return strict(self.period(place).start_time)
        if self.kind == "datetime":
            return strict(self._moment(place))
        return self.categories.get(round(place), strict(place))

    def period(self, place: float) -> Any:
        from pandas import Period

        return Period(ordinal=round(place), freq=self.frequency)

    def _moment(self, place: float) -> datetime.datetime:
        moment = dates.num2date(place, datetime.timezone.utc)
        error = (moment.microsecond + 500) % 1000 - 500
        if abs(error) <= 2:  # a count of days in a float is no finer
            moment -= datetime.timedelta(microseconds=error)
        zone = self.axis.get_units()
        zoned = isinstance(zone, datetime.tzinfo)
        return moment.astimezone(zone) if zoned else moment.replace(tzinfo=None)

    def names(self) -> dict[float, str]:
        """The places that have been given a name, whether or not each still has a tick."""
        formatter, found = self.axis.get_major_formatter(), dict(self.categories)
        given = getattr(getattr(formatter, "func", None), "args", None)  # by set_ticklabels
        if given and isinstance(given[0], dict):
            found.update((place, str(text)) for place, text in given[0].items() if text)
        elif isinstance(formatter, ticker.FixedFormatter) or isinstance(
            self.axis.get_major_locator(), ticker.FixedLocator
        ):
            found.update(pair for pair in zip(self.ticks, self.tick_labels) if pair[1])
        return found


class Places:
    """Names the bars or boxes that stand side by side along one axis."""

    def __init__(self, scale: Scale) -> None:
        self.scale, self.names = scale, scale.names()
        self.places = np.array(list(self.names), dtype=float)
        self.has_words = scale.kind != "datetime" and not all(
            _spells(text, place) for place, text in self.names.items()
        )

    def within(self, low: float, high: float) -> float | None:
        """The one named place in a span."""
        (found,) = np.nonzero((low - SLACK <= self.places) & (self.places <= high + SLACK))
        return float(self.places[found[0]]) if len(found) == 1 else None

    def label(self, low: float, high: float, shared: float | None = None) -> str | None:
        """None for one that stands among named ones, and whose own name is not on the axis."""
        middle = (low + high) / 2
        for place in (shared, self.within(middle, middle)):
            if place is not None:
                return self.names[place]
        if self.scale.categories:
            return self.names.get(round(middle))
        if self.has_words:
            place = self.within(low, high)
            return None if place is None else self.names[place]
        return str(self.scale.read(round(middle, 10) if self.scale.is_numeric else middle))


def _spells(text: str, number: float) -> bool:
    try:
        return abs(float(text.replace("\N{MINUS SIGN}", "-")) - number) < SLACK
    except ValueError:
        return False


def colour_of(artist: Any) -> Any:
    """As RGB, or None if it has several."""
    if isinstance(artist, Line2D):
        dots = artist.get_linestyle() == "None"
        painted = artist.get_markerfacecolor() if dots else artist.get_color()
    else:
        painted = artist.get_facecolor()
    found = set(map(rgb, colors.to_rgba_array(painted)))
    return found.pop() if len(found) == 1 else None


def rgb(colour: Any) -> tuple[float, ...]:
    return tuple(np.round(colour[:3], 6))


def own_label(artist: Any) -> str | None:
    label = artist.get_label()
    return label if label and not label.startswith("_") else None


class Legend:
    """The names that a reader finds by colour. seaborn gives its series no others."""

    def __init__(self, axes: Any, labels: set[str | None]) -> None:
        """An entry that is one of the series' own `labels` names no other of the same colour."""
        legends = [axes.get_legend()] if axes.get_legend() else axes.figure.legends
        self.entries = [
            (handle, text.get_text())
            for legend in legends
            for handle, text in zip(
                getattr(legend, "legend_handles", ()) or getattr(legend, "legendHandles", ()),
                legend.get_texts(),
            )
            if handle is not None and handle.get_visible()
        ]
        self.taken = labels & {text for _, text in self.entries}

    def name(self, colour: Any, artist: Any) -> str | None:
        found = [
            (handle, text)
            for handle, text in self.entries
            if text not in self.taken
            and _sort_of(handle) == _sort_of(artist)
            and colour is not None
            and colour_of(handle) == colour
        ]
        if len(found) > 1 and isinstance(artist, Line2D):
            found = [pair for pair in found if _style_of(pair[0]) == _style_of(artist)]
        return found[0][1] if len(found) == 1 else None


def _sort_of(artist: Any) -> str:
    if isinstance(artist, Line2D):
        return "dots" if artist.get_linestyle() == "None" else "line"
    return "dots" if isinstance(artist, PathCollection) else "patch"


def _style_of(line: Any) -> tuple[str, str]:
    return line.get_linestyle(), str(line.get_marker())
