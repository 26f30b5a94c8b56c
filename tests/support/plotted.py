"""
Generated frames, drawn in many ways, and what the engine says of them against the source data.

A session imports this file, so it stands alone. rich_data.py sends it there.
"""

import datetime
import importlib.util
import json
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from kernelhost_engine import e2b, rich

CASES = []
WORDS = ["north", "Süd", "東", "2021", "a b", "x", "7.5", "west", "n/a"]


def case(function):
    CASES.append(function)
    return function


def described():
    return json.loads(json.dumps(rich.data_of(plt.gcf())[rich.CHART_TYPE], allow_nan=False))


def series():
    return {each["label"]: [tuple(p) for p in each["points"]] for each in described()["elements"]}


def bars():
    return [(each["label"], each["group"], each["value"]) for each in described()["elements"]]


def words(rng, least=2):
    return [str(word) for word in rng.choice(WORDS, rng.integers(least, 7), replace=False)]


def numbers(rng, *shape):
    return rng.integers(-500, 500, shape) / 4


def wide(rng, index):
    names = words(rng)[:3]
    return pd.DataFrame(numbers(rng, len(index), len(names)), index, names)


def long_form(rng):
    """Some pairs of `x` and `hue` are missing."""
    frame = wide(rng, words(rng, 3)).stack().rename_axis(["x", "hue"]).reset_index(name="y")
    return frame.drop(index=rng.integers(len(frame)))


def moments(rng):
    step = rng.choice(["D", "W", "60min", "15min", "MS", "QS", "month end", "year end", "uneven"])
    step = {"month end": pd.offsets.MonthEnd(), "year end": pd.offsets.YearEnd()}.get(step, step)
    zone = rng.choice([None, None, "UTC", "Europe/Paris", "Asia/Kolkata"])
    start = pd.Timestamp("2024-01-31") + pd.Timedelta(hours=int(rng.choice([0, 9])))
    if isinstance(step, str) and step == "uneven":
        return pd.date_range(start, periods=90, freq="1001min", tz=zone)[[0, 1, 5, 17, 88]]
    return pd.date_range(start, periods=rng.integers(3, 9), freq=step, tz=zone)


def as_lines(frame, spell=lambda key: key):
    return {name: list(zip(map(spell, frame.index), frame[name])) for name in frame}


def as_bars(frame):
    return [(key, name, frame[name][key]) for name in frame for key in frame.index]


@case
def dates_keep_their_day_hour_and_zone(rng):
    for _ in range(4):
        frame = wide(rng, moments(rng))
        frame.plot(ax=plt.figure().gca())
        assert series() == as_lines(frame, pd.Timestamp.isoformat), (series(), frame.index)
        for name in frame:
            plt.figure(99).gca().plot(frame.index.to_pydatetime(), frame[name], label=name)
        assert series() == as_lines(frame, pd.Timestamp.isoformat), (series(), frame.index)
        plt.close("all")


@case
def a_line_over_names_has_them(rng):
    frame = wide(rng, words(rng))
    frame.plot()
    assert (series(), described()["x_scale"]) == (as_lines(frame), "categorical")


@case
def a_gap_is_null_and_a_rule_is_no_series(rng):
    plt.plot([1, 2], [3, np.nan], label="a")
    plt.axhline(1)
    plt.gca().set(title="T", xlabel="Time (s)")
    chart = described()
    assert series() == {"a": [(1, 3), (2, None)]}
    assert [chart[key] for key in ("type", "title", "x_unit")] == ["line", "T", "s"]
    assert not chart["truncated"]


@case
def a_legend_names_its_lines(rng):
    frame = wide(rng, range(4))
    plt.plot(frame.to_numpy())
    plt.legend(list(frame))
    assert series() == as_lines(frame)


@case
def error_bars_and_stems_are_no_series(rng):
    x, y = numbers(rng, 2, 5)
    plt.errorbar(x, y, 1, 2, fmt=rng.choice(["-", "o"]), capsize=3, label="mean")
    assert series() == {"mean": list(zip(x, y))}
    plt.figure().gca().stem(x, y, label="pulse")
    assert series() == {"pulse": list(zip(x, y))}


@case
def pandas_bars_keep_their_names_when_ticks_are_thinned(rng):
    frame = wide(rng, words(rng, 4))
    axes = frame.plot(kind=rng.choice(["bar", "barh"]), stacked=rng.random() < 0.5)
    assert bars() == as_bars(frame)
    axis = axes.xaxis if axes.containers[0].orientation == "vertical" else axes.yaxis
    axis.set_ticks(axis.get_majorticklocs()[::2])
    assert bars() == as_bars(frame)


@case
def a_bar_without_a_tick_takes_no_other_bars_name(rng):
    heights = numbers(rng, 6)
    plt.bar(range(2010, 2016), heights, label="g")
    plt.xticks([2010, 2015])
    assert [(float(x), y) for x, _, y in bars()] == list(zip(range(2010, 2016), heights))
    plt.xticks([2010, 2015], ["first", "last"])
    assert [x for x, _, _ in bars()] == ["first", None, None, None, None, "last"]


@case
def bars_set_side_by_side_by_hand_share_their_name(rng):
    frame = wide(rng, words(rng))
    places = np.arange(len(frame))
    for number, name in enumerate(frame):
        plt.bar(places + 0.3 * number, frame[name], 0.3, label=name)
    plt.xticks(places + rng.choice([0, 0.15 * (frame.shape[1] - 1)]), frame.index)
    assert bars() == as_bars(frame)


@case
def bars_on_dates_and_in_a_histogram_stand_where_they_were_put(rng):
    days = [datetime.datetime(2024, 2, 28, 9) + datetime.timedelta(days=n) for n in range(4)]
    plt.bar(days, range(4))
    assert [x for x, _, _ in bars()] == [day.isoformat() for day in days]
    counts, edges, _ = plt.figure().gca().hist(rng.integers(0, 8, 50), range(0, 10, 2))
    plt.xticks(edges)
    assert [(float(x), y) for x, _, y in bars()] == list(zip(edges[:-1] + 1, counts))


@case
def boxes_have_the_samples_quartiles(rng):
    sample = np.append(numbers(rng, 9), 10**5)
    plt.boxplot(sample, notch=rng.random() < 0.5, showmeans=True, patch_artist=rng.random() < 0.5)
    (box,) = described()["elements"]
    quartiles = [box[key] for key in ("first_quartile", "median", "third_quartile")]
    assert (box["label"], quartiles) == ("1", list(np.percentile(sample, [25, 50, 75])))
    assert sorted(box["outliers"]) == sorted(v for v in sample if not box["min"] <= v <= box["max"])


@case
def a_pie_has_its_shares(rng):
    plt.pie([1, 3])
    plt.legend(["a", "b"])
    assert [(e["label"], e["angle"]) for e in described()["elements"]] == [("a", 90), ("b", 270)]


@case
def what_was_not_drawn_as_the_users_numbers_is_unknown(rng):
    for draw in [
        lambda: wide(rng, range(3)).abs().plot.area(),
        lambda: plt.bar(["a", "b"], ["10", "7"]),
        lambda: plt.figure().add_subplot(projection="3d").plot([1, 2], [3, 4], [5, 6]),
        lambda: plt.imshow([[1]]),
    ]:
        plt.close("all")
        draw()
        assert (described()["type"], described()["elements"]) == ("unknown", [])


@case
def whatever_is_left_out_is_marked(rng):
    _, (first, second) = plt.subplots(2)
    first.plot(range(40_000))
    second.bar([1], [1])
    second.plot([1, 2])
    line, mixed = described()["elements"]
    assert line["elements"][0]["points"][-1] == [39_998, 39_998]
    assert (line["truncated"], mixed["type"], mixed["truncated"]) == (True, "bar", True)


if importlib.util.find_spec("seaborn"):
    import seaborn as sns

    @case
    def seaborns_hue_names_bars_points_and_boxes(rng):
        frame = long_form(rng)
        rows = sorted(frame.itertuples(index=False, name=None))
        sns.barplot(pd.concat([frame, frame]), x="x", y="y", hue="hue", errorbar="sd")
        drawn = sorted(bar for bar in bars() if bar[2] is not None)
        assert (drawn, described()["truncated"]) == (rows, False)
        for draw in sns.scatterplot, sns.lineplot, sns.stripplot, sns.pointplot:
            draw(frame, x="x", y="y", hue="hue", ax=plt.figure().gca())
            chart = described()["elements"]
            got = [(x, e["label"], y) for e in chart for x, y in e["points"] if y is not None]
            assert sorted(got) == rows, (draw, got)
        sns.boxplot(frame, x="x", y="y", hue="hue", ax=plt.figure().gca())
        boxes = described()["elements"]
        assert sorted((e["label"], e["group"], e["median"]) for e in boxes) == rows

    @case
    def seaborn_keeps_the_instant_and_a_violin_is_unknown(rng):
        frame = wide(rng, moments(rng))
        sns.lineplot(frame)
        got = {name: [(pd.Timestamp(x), y) for x, y in points] for name, points in series().items()}
        assert got == as_lines(frame), (got, frame.index)
        sns.violinplot(long_form(rng), x="hue", y="y", ax=plt.figure().gca())
        assert described()["type"] == "unknown"


@case
def a_table_is_exact(rng):
    big, days = int(rng.integers(2**53 + 1, 2**63)), moments(rng)[:2]
    frame = pd.DataFrame(
        {"id": [big, 1], "v": [np.nan, np.inf], "t": [days[0], pd.NaT], days[1]: [True, False]},
        pd.MultiIndex.from_arrays([days, ["a", "b"]]),
    )
    table = rich.data_of(frame)[rich.TABLE_TYPE]
    assert table["columns"] == ["id", "v", "t", days[1].isoformat()]
    assert table["rows"] == [[str(big), None, days[0].isoformat(), True], [1, None, None, False]]
    assert table["index"] == [[days[0].isoformat(), "a"], [days[1].isoformat(), "b"]]


@case
def e2b_gets_a_whole_table_with_its_keys_or_none(rng):
    frame = long_form(rng)
    sums = frame.groupby("hue")[["y"]].sum()
    assert e2b.data_of(sums)[e2b.COLUMNS_TYPE] == {"hue": list(sums.index), "y": list(sums.y)}
    twins = pd.DataFrame([[1, 2]] * 5000, columns=["a", "a"])
    assert e2b.data_of(twins)[e2b.COLUMNS_TYPE] == {"a": [1] * 5000, "a.1": [2] * 5000}
    ((kind, table),) = e2b.data_of(pd.DataFrame({"text": ["x" * 9000] * 5000})).items()
    assert (kind, len(table["rows"]), table["total_rows"]) == (rich.TABLE_TYPE, 1000, 5000)
    assert table["rows"][0][0].endswith("…")
    assert e2b.data_of({1: np.arange(2), "b": None}) == {
        "application/json": {"1": [0, 1], "b": None}
    }
    assert e2b.data_of([object()]) == e2b.data_of({1: 1, "1": 2}) == {}


def check_all(seeds):
    rich.imports()
    warnings.simplefilter("ignore")  # fonts that lack a glyph, and the libraries' own deprecations
    for seed in seeds:
        for each in CASES:
            try:
                each(np.random.default_rng(seed))
            except Exception as error:
                raise AssertionError(f"{each.__name__}, with the seed {seed}") from error
            finally:
                plt.close("all")
    return len(CASES)
