// A client made from the OpenAPI file. The test generates api.d.ts, checks these types and runs this.
import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { components, paths } from "./api.d.ts";

type Schemas = components["schemas"];

const headers = { Authorization: `Bearer ${process.env.SERVER_TOKEN}` };
const client = createClient<paths>({ baseUrl: process.env.SERVER_URL, headers });
const params = { path: { name: "generated" } };
const route = "/v1/sessions/{name}/execute";

const { data } = await client.POST(route, {
  params,
  body: { code: "x = 41; {'n': x}", value: true },
});
assert.ok(data && "status" in data);
const status: Schemas["Result"]["status"] = data.status;
assert.deepEqual([status, data.value, data.usage.wall_ms > 0], ["ok", { n: 41 }, true]);

// @ts-expect-error: a cell needs its code
const { error } = await client.POST(route, { params, body: {} });
assert.match(error?.message ?? "", /code/);

const { response } = await client.POST(route, {
  params,
  body: { code: "print(x + 1)" },
  headers: { Accept: "text/event-stream" },
  parseAs: "stream",
});
const heard: string[] = [];
for (const [, event, json] of (await response.text()).matchAll(/^event: (.*)\ndata: (.*)$/gm)) {
  const each = { event, data: JSON.parse(json) } as Schemas["Event"];
  if (each.event === "stdout") heard.push(each.data.text);
  if (each.event === "result") heard.push(each.data.status);
}
assert.deepEqual(heard, ["42\n", "ok"]);
console.log("typed results and events");
