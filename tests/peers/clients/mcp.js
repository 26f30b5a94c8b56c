// The official TypeScript SDKs, over HTTP to SERVER_URL and on standard input to PROGRAM.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as current from "@modelcontextprotocol/client";
import * as currentStdio from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const { SERVER_URL, SERVER_TOKEN, PROGRAM } = process.env;
const info = { name: "test", version: "1" };
const http = [
  new URL(`${SERVER_URL}/mcp`),
  { requestInit: { headers: { Authorization: `Bearer ${SERVER_TOKEN}` } } },
];
const local = { command: PROGRAM, args: ["mcp", "--preload", ""], env: process.env };
const remote = {
  command: PROGRAM,
  args: ["mcp", "--server", SERVER_URL],
  env: { KERNELHOST_TOKEN: SERVER_TOKEN },
};

function older(transport) {
  const client = new Client(info);
  return [client, transport, (params, options) => client.callTool(params, undefined, options)];
}

function stateless(transport) {
  const client = new current.Client(info, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
  return [client, transport, (params, options) => client.callTool(params, options)];
}

const ways = {
  "2025-11-25 over HTTP": () => older(new StreamableHTTPClientTransport(...http)),
  "2025-11-25 on standard input": () => older(new StdioClientTransport(local)),
  "2026-07-28 over HTTP": () => stateless(new current.StreamableHTTPClientTransport(...http)),
  "2026-07-28 on standard input": () => stateless(new currentStdio.StdioClientTransport(local)),
  "2026-07-28 through --server": () => stateless(new currentStdio.StdioClientTransport(remote)),
};

for (const [name, make] of Object.entries(ways)) {
  test(`${name}: variables are kept, images are images and cancelling interrupts`, async (t) => {
    const [client, transport, callTool] = make();
    await client.connect(transport);
    t.after(() => client.close());
    assert.equal((await client.listTools()).tools[0].name, "execute");

    const first = await callTool({ name: "execute", arguments: { code: "import time; x = 6" } });
    const session = first._meta["kernelhost/session"];
    const use = (name, more, options) =>
      callTool({ name, arguments: { session, ...more } }, options);

    const shown = await use("execute", { code: "display({'image/png': 'AAAA'}, raw=True)" });
    assert.deepEqual(shown.content[0], { type: "image", mimeType: "image/png", data: "AAAA" });

    const control = new AbortController();
    const code = "open('begun', 'w').close(); time.sleep(999)";
    const slow = use("execute", { code }, { signal: control.signal });
    while ((await use("read_file", { path: "begun" })).isError);
    control.abort();
    await assert.rejects(slow);
    assert.equal((await use("execute", { code: "x * 7" })).content[0].text, "42\n");
  });
}
