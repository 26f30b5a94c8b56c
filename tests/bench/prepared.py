"""A first answer from a 1 GB CSV: with --prepare, against a new ipykernel that reads it."""

from statistics import median

from bench.harness import Row, timed
from bench.server import Kernel, start_ours, start_peer, wait_for_stock
from bench.turns import orders, our_turn, peer_turn, private_memory

READ = "import pandas as pd\norders = pd.read_csv({!r}, parse_dates=['placed'])"
QUESTION = "pd.DataFrame({'orders': [len(orders)], 'units': [orders.units.sum()]})"
SESSIONS = 20


def write_gigabyte(path):
    header, _, rows = orders().partition(b"\n")
    with path.open("wb") as file:
        file.write(header + b"\n")
        while file.tell() < 10**9:
            file.write(rows)


def measure(user):
    data = user.folder / "orders.csv"
    write_gigabyte(data)
    script = user.write(user.home / "prepare.py", READ.format("/data/orders"))
    ours = start_ours(user, "--dataset", f"orders={data}", "--prepare", script)
    our_turn(ours, None, [QUESTION], "text/html")  # waits for the script

    def first_answer():
        wait_for_stock(ours)
        return timed(lambda: our_turn(ours, None, [QUESTION], "text/html"))

    took = median(first_answer() for _ in range(SESSIONS - 1))
    # Pages of the image that no session has read are in nobody's PSS, so all of it is added.
    files = (path for path in ours.state.rglob("*") if path.is_file())
    memory = (ours.memory() + sum(path.stat().st_blocks * 512 for path in files) / 1e6) / 1e3

    peer = start_peer(user)
    cold = timed(lambda: peer_turn(Kernel(peer), [READ.format(str(data)), QUESTION], "text/html"))
    theirs = private_memory(peer) * SESSIONS / 1e3
    title = "First answer from a prepared 1 GB CSV"
    yield Row(title, took, cold, "ms", "200x", took * 200 <= cold, (title, "jupyter_server"))
    title = f"Memory of {SESSIONS} such sessions; the peer's is {SESSIONS} times one"
    yield Row(title, memory, theirs, "GB", "1/10", memory * 10 <= theirs)
