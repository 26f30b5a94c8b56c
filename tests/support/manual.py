"""The manual's examples, taken from its own text, and a shell to type them into."""

import json
import os
import re
import socket
import subprocess

from support.user import CHECKOUT

FENCED = re.compile(r"^```\w*\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def example(page, words, swaps=None):
    """The one block of docs/*/PAGE.md that holds the words, with each key of `swaps` replaced."""
    (text,) = [each.read_text() for each in CHECKOUT.glob(f"docs/*/{page}.md")]
    (block,) = [each for each in FENCED.findall(text) if words in each]
    for old, new in (swaps or {}).items():
        assert old in block, f"the example no longer has {old}"
        block = block.replace(old, str(new))
    return block


def configure(user, config):
    """Writes the configuration file that commands read when none is named."""
    return user.write(user.mkdir(user.home / ".config/kernelhost") / "config.json", config)


def move_the_default_port(user):
    """Has a plain `kernelhost serve` listen on a free port, and returns its address."""
    holder = user.enter_context(socket.socket())  # bound but not listening, so a server may share
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    address = f"127.0.0.1:{holder.getsockname()[1]}"
    lean = {"server": {"listen": address, "stock": 0}, "profiles": {"default": {"preload": "none"}}}
    configure(user, json.dumps(lean))
    return address


def shell(user, script, typed="", env=None):
    """Returns the script's output. Every command must succeed, and its jobs end with it."""
    programs = user.mkdir(user.folder / "bin")
    if not (programs / "kernelhost").exists():
        os.symlink(user.program, programs / "kernelhost")
    process = user.spawn(
        ["bash", "-ec", "trap 'jobs -p | xargs -r kill; wait' EXIT\n" + script],
        env={"PATH": f"{programs}:{user.env['PATH']}", **(env or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    output, _ = process.communicate(typed, timeout=150)
    assert process.returncode == 0, output
    return output
