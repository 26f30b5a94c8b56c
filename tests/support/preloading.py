"""Sessions that must go the same way whether or not a template has imported their modules."""

from dataclasses import dataclass, field


@dataclass
class Case:
    """The last cell must give `result`. A cell of RESTART restarts the session."""

    cells: list
    result: str
    files: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)


RESTART = object()

WIDTH = "import matplotlib.pyplot as plt; plt.rcParams['lines.linewidth']"
BLAS_THREADS = """
import ctypes, numpy
path = next(row.split()[-1] for row in open('/proc/self/maps') if '/libopenblas' in row)
ctypes.CDLL(path).openblas_get_num_threads()
"""

WITH_MATPLOTLIB = {
    "a matplotlibrc": Case([WIDTH], "7.0", {"matplotlibrc": "lines.linewidth: 7"}),
    "a matplotlibrc that a cell writes": Case(
        ["import numpy; open('matplotlibrc', 'w').write('lines.linewidth: 7')", WIDTH], "7.0"
    ),
    "a backend that a cell chooses": Case(
        [
            "import os, numpy",
            "os.environ['MPLBACKEND'] = 'svg'",
            WIDTH,
            "plt.plot([1]); plt.get_backend()",
        ],
        "'svg'",
    ),
    "a submodule that was not imported": Case(
        ["import matplotlib, sys; hasattr(matplotlib, 'pyplot'), 'pandas' in sys.modules"],
        "(False, False)",
    ),
}


def outcome(server, name, case):
    """Each cell's status, text and value."""
    made = server.request("PUT", f"/v1/sessions/{name}", json={"env": case.env} if case.env else {})
    assert made.status == 201, made.body
    for path, text in case.files.items():
        assert server.file("PUT", name, path, body=text.encode()).status < 300
    seen = []
    for code in case.cells:
        if code is RESTART:
            assert server.request("POST", f"/v1/sessions/{name}/restart").status == 200
            continue
        result = server.execute(name, code)
        values = [each["text/plain"] for each in result["results"] if "image/png" not in each]
        seen.append((result["error"], result["stdout"], result["stderr"], values))
    server.request("DELETE", f"/v1/sessions/{name}")
    return seen
