"""Starts the Python engine.

start.py                      in a jail
start.py heir SESSION         in a jail whose engine has ended or given way
start.py template MODULE...   as a template for many jails; --common adds the common modules, and
                              --log-imports reports those and the slow ones
"""

import os
import sys

HERE = os.path.dirname(__file__)

sys.path.insert(0, HERE)
from kernelhost_engine.main import main  # noqa: E402

sys.path[:] = [folder for folder in sys.path if folder != HERE]
main()
