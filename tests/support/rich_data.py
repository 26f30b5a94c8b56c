import os

from support.user import CHECKOUT


def check_generated_frames(server, session):
    """Runs plotted.py in a session. KERNELHOST_SEEDS says with how many seeds."""
    server.file(
        "PUT", session, "plotted.py", body=(CHECKOUT / "tests/support/plotted.py").read_bytes()
    )
    seeds = int(os.environ.get("KERNELHOST_SEEDS", "2"))
    result = server.execute(session, f"import plotted; plotted.check_all(range({seeds}))")
    assert result["status"] == "ok", result["error"]["traceback"]
    assert int(result["results"][-1]["text/plain"]) >= 15
