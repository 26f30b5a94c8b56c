// Agent frameworks as they come, each with a scripted model.
import { headers, SERVER_URL } from "./loopback.js";
import assert from "node:assert/strict";
import { test } from "node:test";
import { AIMessage } from "@langchain/core/messages";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { MultiServerMCPClient } from "@langchain/mcp-adapters";
import { Agent, MCPServerStreamableHttp, run } from "@openai/agents";
import { E2BSandboxClient } from "@openai/agents-extensions/sandbox/e2b";
import { Manifest, SandboxAgent } from "@openai/agents/sandbox";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";

function calling(...calls) {
  const steps = calls.map(([name, input], n) => [functionCall(name, input, { callId: `c${n}` })]);
  return new ScriptedModel([...steps, [assistantMessage("done")]]);
}

const outputs = ({ newItems }) =>
  newItems.filter(({ type }) => type === "tool_call_output_item").map(({ output }) =>
    JSON.stringify(output)
  );

test("OpenAI's agents keep state from call to call over MCP", async (t) => {
  const url = `${SERVER_URL}/mcp?session=openai`;
  const server = new MCPServerStreamableHttp({ url, requestInit: { headers } });
  await server.connect();
  t.after(() => server.close());
  const model = calling(["execute", { code: "x = 41" }], ["execute", { code: "x + 1" }]);
  const result = await run(new Agent({ name: "analyst", model, mcpServers: [server] }), "go");
  assert.match(outputs(result)[1], /"42\\n"/);
});

test("LangChain keeps state from call to call over MCP", async (t) => {
  const kernelhost = {
    url: `${SERVER_URL}/mcp`,
    headers: { ...headers, "Kernelhost-Session": "chain" },
  };
  const client = new MultiServerMCPClient({ mcpServers: { kernelhost } });
  t.after(() => client.close());
  const tools = await client.getTools();
  const { name } = tools.find((tool) => tool.name.endsWith("execute"));
  async function execute(args) {
    const messages = [new AIMessage({ content: "", tool_calls: [{ name, args, id: "c" }] })];
    return JSON.stringify((await new ToolNode(tools).invoke({ messages })).messages[0].content);
  }
  await execute({ code: "x = 41" });
  assert.match(await execute({ code: "x + 1", expect: { type: "integer" } }), /value: 42/);
});

test("OpenAI's sandbox agent works in an E2B sandbox with its defaults", async (t) => {
  const manifest = new Manifest({ entries: { "in/n": { type: "file", content: "41" } } });
  const client = new E2BSandboxClient();
  const session = await client.create({ manifest });
  t.after(() => session.close());
  const model = calling(["exec_command", { cmd: "echo $PWD $(($(cat in/n) + 1)) | tee out" }]);
  const result = await run(new SandboxAgent({ name: "coder", model }), "go", {
    sandbox: { session },
  });
  assert.match(outputs(result)[0], /\/workspace 42/);

  const other = await client.create({ manifest: new Manifest() });
  t.after(() => other.close());
  await other.hydrateWorkspace(await session.persistWorkspace());
  assert.equal(Buffer.from(await other.readFile({ path: "out" })).toString(), "/workspace 42\n");
});
