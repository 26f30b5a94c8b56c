"""The analysts' guide's recipe for a team, on a real JupyterHub."""

import contextlib
import socket
import sys
import types
import uuid

from support.channels import Channels
from support.manual import example, shell
from support.peers import PATH
from support.server import Client
from support.user import wait_until

HUB = """
c.JupyterHub.bind_url = "http://127.0.0.1:{public}"
c.JupyterHub.hub_bind_url = "http://127.0.0.1:{hub}"
c.ConfigurableHTTPProxy.api_url = "http://127.0.0.1:{proxy}"
c.JupyterHub.authenticator_class = "null"
c.Authenticator.allowed_users = {{"ana", "ben"}}
c.JupyterHub.spawner_class = "simple"
c.SimpleLocalProcessSpawner.home_dir_template = "{homes}/{{username}}"
c.Spawner.args = ["--allow-root"]
c.Spawner.env_keep = {kept}
c.Spawner.http_timeout = 120
c.JupyterHub.services = [{{"name": "test", "api_token": "{token}"}}]
scopes = ["admin:servers", "access:servers", "read:users"]
c.JupyterHub.load_roles = [{{"name": "tester", "services": ["test"], "scopes": scopes}}]
"""


def free_ports(*names):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {name: server.getsockname()[1] for name, server in zip(names, servers)}


def test_every_user_of_a_hub_gets_a_jailed_kernel_with_their_own_quota(me):
    prefix = {"/opt/kernelhost": me.folder / "prefix"}
    shell(me, example("analysts", "--name python3", {"sudo ": "", **prefix}))
    settings = me.mkdir(me.folder / "etc/kernelhost")
    me.write(settings / "config.json", example("analysts", '"profiles"'))
    ports, token = free_ports("public", "hub", "proxy"), uuid.uuid4().hex
    env = PATH | {"XDG_CONFIG_HOME": str(settings.parent)}
    env |= {"JUPYTERHUB_SINGLEUSER_APP": "jupyter-server", "JUPYTERHUB_ALLOW_TOKEN_IN_URL": "1"}
    around = HUB.format(**ports, token=token, homes=me.home, kept=list(env))
    me.write(me.work / "jupyterhub_config.py", around + example("analysts", "c.Spawner", prefix))
    with (me.folder / "log").open("wb") as log:
        process = me.spawn([sys.executable, "-m", "jupyterhub"], env=env, stderr=log, stdout=log)

    def said(words):
        text = (me.folder / "log").read_text()
        assert process.poll() is None, text
        return words in text

    wait_until(lambda: said("JupyterHub is now running"), 120)
    hub = Client(f"http://127.0.0.1:{ports['public']}", token)
    for name, memory in ("ana", "8 GiB"), ("ben", "2 GiB"):
        me.mkdir(me.home / name / "project")
        assert hub.request("POST", f"/hub/api/users/{name}/server").status in (201, 202)
        assert b'"ready": true' in hub.request("GET", f"/hub/api/users/{name}/server/progress").body
        started = hub.request("POST", f"/user/{name}/api/kernels", json={"path": "project"})
        server = types.SimpleNamespace(url=f"{hub.url}/user/{name}", token=token)
        with Channels(server, started.json["id"]) as kernel:
            assert memory in kernel.run("%quota").stdout
            where = kernel.run("import os; os.getcwd(), os.uname().nodename").value
            assert where == repr((f"{me.home}/{name}/project", "kernelhost"))
