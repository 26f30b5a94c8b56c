// LibreChat's own code tools. Uploads and downloads are in its server, so those are sent as it does.
import { SERVER_TOKEN, SERVER_URL } from "./loopback.js";
import assert from "node:assert/strict";
import { createPrivateKey, sign } from "node:crypto";
import { test } from "node:test";
import { createBashExecutionTool, createCodeExecutionTool } from "@librechat/agents";

const baseUrl = `${SERVER_URL}/librechat`;

function signed(sub) {
  const claims = {
    iss: "librechat",
    aud: "codeapi",
    sub,
    exp: Math.floor(Date.now() / 1000) + 300,
  };
  const text = [{ alg: "EdDSA", typ: "JWT" }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  const signature = sign(null, Buffer.from(text), createPrivateKey(process.env.SIGNING_KEY));
  return { Authorization: `Bearer ${text}.${signature.toString("base64url")}` };
}

const ways = {
  key: (user) => ({ "X-API-Key": SERVER_TOKEN, "User-Id": user }),
  "signed token": signed,
};

for (const [way, as] of Object.entries(ways)) {
  test(`by ${way}, a user's file goes in and a result comes out, for that user alone`, async () => {
    const body = new FormData();
    body.append("kind", "user");
    body.append("file", new Blob(["n\n41\n"]), "销量.csv");
    const upload = await fetch(`${baseUrl}/upload`, { method: "POST", headers: as("ada"), body });
    const { storage_session_id, files } = await upload.json();
    const input = {
      id: files[0].fileId,
      name: files[0].filename,
      storage_session_id,
      kind: "user",
    };

    const use = (make, user, args, inputs) => {
      const tool = make({ baseUrl, authHeaders: as(user) });
      return tool.invoke({
        type: "tool_call",
        id: "c",
        name: tool.name,
        args,
        _injected_files: inputs,
      });
    };
    const code =
      "n = int(open('销量.csv').read().split()[1]) + 1; print(n, file=open('out', 'w')); print(n)";
    const { content, artifact } = await use(createCodeExecutionTool, "ada", { lang: "py", code }, [
      input,
    ]);
    assert.match(content, /stdout:\n42/);
    const made = artifact.files.find(({ name }) => name === "out");
    const download = (user) =>
      fetch(`${baseUrl}/download/${made.storage_session_id}/${made.id}?kind=user`, {
        headers: as(user),
      });
    assert.deepEqual([await (await download("ada")).text(), (await download("bob")).status], [
      "42\n",
      403,
    ]);

    const shell = await use(createBashExecutionTool, "ada", { command: "cat out; cat none" }, [
      made,
    ]);
    assert.match(shell.content, /stdout:\n42\n[^]*No such file/);
    await assert.rejects(use(createCodeExecutionTool, "bob", { lang: "py", code }, [input]));
  });
}
