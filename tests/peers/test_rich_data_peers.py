"""Charts and tables as data, with the newest matplotlib, pandas, seaborn and polars."""

import sys

from support.rich_data import check_generated_frames
from support.server import Server


def test_charts_and_tables_give_the_source_data(me):
    server = Server(me, "--python", sys.executable)
    check_generated_frames(server, "s")
    code = "import polars as pl; pl.DataFrame({'a': [1.5, None], 'id': [2**60 + 1, 1]})"
    (shown,) = server.execute("s", code, rich=True)["results"]
    rows = shown["application/vnd.kernelhost.table+json"]["rows"]
    assert rows == [[1.5, str(2**60 + 1)], [None, 1]]

    times = "pl.Series('t', [1]).cast(pl.Datetime('ns', 'UTC')).to_frame()"
    cell = server.execute("s", times, rich=True, value=True)
    exact = "1970-01-01T00:00:00.000000001+00:00"
    assert cell["results"][0]["application/vnd.kernelhost.table+json"]["rows"] == [[exact]]
    assert cell["value"] == [{"t": exact}]
