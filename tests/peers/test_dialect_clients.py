"""Each dialect's real client libraries against one server."""

import asyncio
import json
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import httpx
import pytest
import websockets
from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from support.channels import make_message, start_kernel
from support.server import OPENAPI, Server

HERE = Path(__file__).parent
NODE = Path(sys.prefix) / "bin" / "node"
TOOLS = HERE / "node_modules" / ".bin"

# The suite's other scenarios need tools, resources or prompts that are made for it.
SCENARIOS = [
    "server-initialize",
    "ping",
    "tools-list",
    "logging-set-level",
    "resources-list",
    "prompts-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
]


@pytest.fixture(scope="module")
def signing_key():
    argv = ["openssl", "genpkey", "-algorithm", "ed25519"]
    return subprocess.check_output(argv, text=True)


@pytest.fixture(scope="module")
def server(module_user, signing_key):
    public = subprocess.check_output(["openssl", "pkey", "-pubout"], input=signing_key, text=True)
    key = f"first:{public.splitlines()[1]}"
    return Server(module_user, "--python", sys.executable, "--librechat-key", key)


def loopback(server):
    """Points every SDK at the server, and switches off whatever would report elsewhere."""
    urls = ["SERVER_URL", "E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"]
    return dict.fromkeys(urls, server.url) | {
        "SERVER_TOKEN": server.token,
        "E2B_API_KEY": server.token,
        "E2B_DOMAIN": "localhost",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
        "REDOCLY_TELEMETRY": "off",
    }


def node(server, *arguments, **env):
    done = subprocess.run(
        [NODE, *arguments],
        cwd=server.user.work,
        env=server.user.env | loopback(server) | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=170,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_jupyterlabs_services_library_works(server):
    assert "pass 2" in node(server, HERE / "clients" / "services.js")


def test_the_typescript_mcp_sdks_work_in_both_revisions(server):
    assert "pass 5" in node(server, HERE / "clients" / "mcp.js", PROGRAM=server.user.program)


def test_the_e2b_sdk_works_unmodified(server):
    assert "pass 19" in node(server, HERE / "clients" / "e2b.js")


def test_agent_frameworks_work_over_mcp_and_in_an_e2b_sandbox(server):
    assert "pass 3" in node(server, HERE / "clients" / "agents.js")


def test_librechats_tools_work_by_key_and_by_signed_token(server, signing_key):
    assert "pass 2" in node(server, HERE / "clients" / "librechat.js", SIGNING_KEY=signing_key)


def test_a_client_generated_from_the_openapi_file_is_typed_and_works(server):
    work = server.user.work
    (work / "openapi.json").write_text(json.dumps(OPENAPI))
    (work / "node_modules").symlink_to(HERE / "node_modules")
    shutil.copy(HERE / "clients" / "generated.ts", work / "client.mts")
    node(server, TOOLS / "openapi-typescript", "openapi.json", "--output", "api.d.ts")
    checks = ["--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext", "--types", "node"]
    node(server, TOOLS / "tsc", *checks, "client.mts")
    assert "typed results and events" in node(server, "client.mts")


def test_openais_python_agents_keep_state_over_mcp(server):
    script = [sys.executable, HERE / "clients" / "openai_agents.py"]
    said = subprocess.check_output(script, env=server.user.env | loopback(server), text=True)
    assert "42" in said


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_mcp_conformance_suite_passes(server, scenario):
    url = f"{server.url}/mcp?token={server.token}"
    assert ", 0 failed" in node(
        server, TOOLS / "conformance", "server", "--url", url, "--scenario", scenario
    )


@pytest.mark.parametrize("way", ["http", "stdio"])
def test_the_python_mcp_sdk_works(server, way):
    async def converse():
        arguments = ["mcp", "--preload", ""]
        local = StdioServerParameters(
            command=str(server.user.program), args=arguments, env=server.user.env
        )
        async with httpx.AsyncClient(
            headers={"Authorization": f"Bearer {server.token}"}, timeout=60
        ) as http:
            remote = streamable_http_client(f"{server.url}/mcp", http_client=http)
            async with remote if way == "http" else stdio_client(local) as streams:
                async with ClientSession(*streams[:2]) as session:
                    assert (await session.initialize()).protocolVersion == "2025-11-25"
                    await session.call_tool("write_file", {"path": "n", "content": "6"})
                    await session.call_tool("execute", {"code": "x = int(open('n').read())"})
                    return await session.call_tool("execute", {"code": "x * 7"})

    assert asyncio.run(converse()).content[0].text == "42\n"


def test_a_large_plot_does_not_close_the_socket_library_that_open_webui_uses(server):
    async def run(code):
        url = f"ws{server.url[4:]}/api/kernels/{start_kernel(server)}/channels?token={server.token}"
        async with websockets.connect(url) as socket:
            await socket.send(json.dumps(make_message("execute_request", {"code": code})))
            text = ""
            while (message := json.loads(await socket.recv()))["msg_type"] != "execute_reply":
                text += message["content"].get("text", "")
            return text

    mark = uuid.uuid4().hex
    text = asyncio.run(run(f"display({{'image/png': 'A' * 3_700_000}}, raw=True); print('{mark}')"))
    assert ".png" in text and mark in text
