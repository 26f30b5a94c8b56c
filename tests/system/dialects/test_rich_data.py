"""Charts and tables as data, on the system's libraries. tests/peers runs the newest."""

from support.rich_data import check_generated_frames
from support.server import Server

CHART = "application/vnd.kernelhost.chart+json"
TABLE = "application/vnd.kernelhost.table+json"


def test_charts_and_tables_give_the_source_data_and_only_when_asked(me):
    server = Server(me)
    days = "pd.date_range('2024-01-31', periods=2, freq=pd.offsets.MonthEnd())"
    first = f"import pandas as pd; s = pd.Series([5, 6], {days})"
    (shown,) = server.execute("s", f"{first}\ns.plot(label='s');", rich=True)["results"]
    points = [["2024-01-31T00:00:00", 5], ["2024-02-29T00:00:00", 6]]
    assert "image/png" in shown and shown[CHART]["elements"] == [{"label": "s", "points": points}]
    assert server.execute("s", "s.to_frame()", rich=True)["results"][0][TABLE]["rows"] == [[5], [6]]
    assert TABLE not in server.execute("s", "s.to_frame()")["results"][0]
    check_generated_frames(server, "s")
