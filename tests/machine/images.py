"""
Writes BUILD/images/kernelhost.tar, and pause.tar for a pod's first container.

No container engine runs outside a virtual machine, and those have no network. So the last stage of
deploy/Containerfile is carried out here in a chroot, and `make deb` stands for the first.

Usage: images.py BUILD
"""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ARGUMENTS = {
    "PACKAGES": "python3-numpy"
}  # an emulated processor unpacks a megabyte or two a second
NOT_IN_A_SLIM_BASE = ["var/cache/apt/*", "usr/share/doc/*", "usr/share/locale/*", "usr/share/man/*"]


def last_stage():
    text = (CHECKOUT / "deploy/Containerfile").read_text().replace("\\\n", "")
    lines = text.rpartition("\nFROM ")[2].splitlines()[1:]
    return [line.split(" ", 1) for line in lines if not line.startswith("#")]


def build_kernelhost(root, build):
    subprocess.run(["cp", "-a", build / "roots/base", root], check=True)
    (no_services := root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    no_services.chmod(0o755)
    config = {}
    for word, rest in last_stage():
        if word == "COPY":
            *_, source, target = shlex.split(rest)
            folder = build if source.startswith("/source/build/") else CHECKOUT
            for path in folder.glob(source.removeprefix("/source/build/")):
                shutil.copy(path, root / target.lstrip("/"))
        elif word == "RUN":
            env = os.environ | ARGUMENTS | {"PATH": PATH}
            subprocess.run(["chroot", root, "sh", "-c", rest], env=env, check=True)
        elif word in ("ENTRYPOINT", "CMD"):
            config[word.title()] = json.loads(rest)
        elif word == "USER":
            config["User"] = rest
        else:
            assert word in ("ARG", "EXPOSE"), word
    return config


def build_pause(root, _):
    root.mkdir()
    shutil.copy("/bin/busybox", root)
    return {"Entrypoint": ["/busybox", "sleep", "inf"], "User": "65535"}


def write_image(name, furnish, build):
    """In the format of `docker save`, which Podman and containerd both read."""
    with tempfile.TemporaryDirectory(dir=build) as temporary:
        folder = Path(temporary)
        config = furnish(folder / "root", build) | {"Env": [f"PATH={PATH}"]}
        tar = ["tar", "--numeric-owner", *(f"--exclude={each}" for each in NOT_IN_A_SLIM_BASE)]
        subprocess.run([*tar, "-C", "root", "-cf", "layer.tar", "."], cwd=folder, check=True)
        with (folder / "layer.tar").open("rb") as layer:
            digest = hashlib.file_digest(layer, "sha256").hexdigest()
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{digest}"]}
        image = {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs}
        tags = [f"localhost/{name}:test"]
        manifest = [{"Config": "image.json", "RepoTags": tags, "Layers": ["layer.tar"]}]
        (folder / "image.json").write_text(json.dumps(image))
        (folder / "manifest.json").write_text(json.dumps(manifest))
        (build / "images").mkdir(exist_ok=True)
        members = ["manifest.json", "image.json", "layer.tar"]
        subprocess.run(
            ["tar", "-cf", build / f"images/{name}.tar", *members], cwd=folder, check=True
        )


if __name__ == "__main__":
    for name, furnish in ("kernelhost", build_kernelhost), ("pause", build_pause):
        write_image(name, furnish, Path(sys.argv[1]).resolve())
