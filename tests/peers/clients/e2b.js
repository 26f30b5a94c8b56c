// The E2B code-interpreter SDK, unmodified.
import "./loopback.js";
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { Sandbox, TimeoutError } from "@e2b/code-interpreter";
import { Sandbox as OlderSandbox } from "older-code-interpreter";

const sandbox = await Sandbox.create({ envs: { SHOP: "a" }, metadata: { "who is": "a&b=c" } });
after(() => sandbox.kill());
const { commands, files } = sandbox;
// The SDK leaves its request timer running after a refusal, which would keep node alive.
const refused = (options) => sandbox.runCode("1", { ...options, requestTimeoutMs: 0 });
const value = async (code, options) => (await sandbox.runCode(code, options)).text;

test("runCode keeps state, streams, takes variables and reports errors", async () => {
  await sandbox.runCode("import os, sys, time; x = 6");
  const heard = [];
  const code = "print('销量' * 30000); print('oh', file=sys.stderr); x * 7";
  const run = await sandbox.runCode(code, { onStdout: ({ line }) => heard.push(line) });
  assert.deepEqual([run.text, run.logs.stderr, run.executionCount], ["42", ["oh\n"], 2]);
  assert.equal(heard.join(""), "销量".repeat(30000) + "\n");

  const both = "os.environ['SHOP'] + os.environ.get('ONCE', '-')";
  assert.equal(await value(both, { envs: { ONCE: "b" } }), "ab");
  assert.equal(await value(both), "a-");
  const { error } = await sandbox.runCode("1 / 0");
  assert.deepEqual([error.name, error.value], ["ZeroDivisionError", "division by zero"]);
  const long = await sandbox.runCode("raise ValueError('a' * 40000)");
  assert.equal(long.error.value, "a".repeat(40000));
  assert.deepEqual((await sandbox.runCode("echo $SHOP", { language: "bash" })).logs.stdout, [
    "a\n",
  ]);
});

test("a timeout interrupts the cell and keeps the variables", async () => {
  await assert.rejects(sandbox.runCode("time.sleep(999)", { timeoutMs: 200 }), /timed out/);
  assert.equal(await value("x"), "6");
});

test("charts and tables come as data", async () => {
  await files.write("/home/user/sales.csv", "shop,n\na,1\nb,\n");
  const table = await sandbox.runCode("import pandas as pd; pd.read_csv('/home/user/sales.csv')");
  assert.deepEqual(table.results[0].data, { shop: ["a", "b"], n: [1, null] });
  const sums = await sandbox.runCode("pd.read_csv('sales.csv').groupby('shop').sum()");
  assert.deepEqual(sums.results[0].data, { shop: ["a", "b"], n: [1, 0] });
  const many = await sandbox.runCode("pd.DataFrame({'n': range(5000)})");
  assert.equal(many.results[0].data.n.length, 5000);
  assert.deepEqual((await sandbox.runCode("{'a': [1, None]}")).results[0].json, { a: [1, null] });
  const code = "import matplotlib.pyplot as plt; plt.bar(['a'], [2]); plt.title('T'); plt.show()";
  const [{ png, chart }] = (await sandbox.runCode(code)).results;
  assert.ok(png.startsWith("iVBOR"));
  assert.deepEqual([chart.type, chart.title, chart.elements[0].value], ["bar", "T", 2]);
});

test("a context has variables and a working directory of its own", async () => {
  await files.makeDir("elsewhere");
  const context = await sandbox.createCodeContext({ cwd: "/home/user/elsewhere" });
  const code = "import os; y = 1; 'x' in dir(), os.path.basename(os.getcwd())";
  assert.equal(await value(code, { context }), "(False, 'elsewhere')");
  assert.equal(await value("'y' in dir(), x"), "(False, 6)");
  assert.equal(await value("y", { context }), "1");
  await sandbox.restartCodeContext(context);
  assert.equal(await value("'y' in dir()", { context }), "False");
  assert.deepEqual(await sandbox.listCodeContexts(), [context]);
  await sandbox.removeCodeContext(context);
  await assert.rejects(refused({ context }), /no context/);
});

test("a bash context keeps its folder, variables and functions until it is restarted", async () => {
  const context = await sandbox.createCodeContext({ language: "bash" });
  const said = async (code, envs) => (await sandbox.runCode(code, { context, envs })).logs.stdout;
  await said("cd elsewhere; A='1\n2'; f() { echo f; }", { ONCE: "b" });
  assert.deepEqual(await said("echo $(basename $PWD) $A $(f) $ONCE."), ["elsewhere 1 2 f .\n"]);
  await sandbox.restartCodeContext(context);
  assert.deepEqual(await said("echo $A."), [".\n"]);
});

test("R runs beside Python, with a state for each context", async () => {
  const inR = async (code, options = { language: "r" }) => await sandbox.runCode(code, options);
  await inR("n <- 41");
  const asked = "cat(n + 1, Sys.getenv('SHOP'), Sys.getenv('ONCE'))";
  assert.deepEqual((await inR(asked, { language: "r", envs: { ONCE: "b" } })).logs.stdout, [
    "42 a b",
  ]);
  assert.deepEqual((await inR(asked)).logs.stdout, ["42 a "]);
  const context = await sandbox.createCodeContext({ language: "r" });
  assert.match((await inR("n", { context })).error.value, /'n' not found/);
  await sandbox.removeCodeContext(context);
  assert.equal(await value("len(__import__('psutil').Process().children())"), "1");
  await sandbox.runCode("_ir_kernel.end(); del _ir_kernel");
});

test("a file's metadata follows a rename and goes with an overwrite", async () => {
  const metadata = { author: "ada", empty: "" };
  assert.deepEqual((await files.write("noted/a", "1", { metadata })).metadata, metadata);
  await files.rename("noted/a", "noted/b");
  assert.deepEqual((await files.list("noted"))[0].metadata, metadata);
  await files.write("noted/b", "2");
  assert.equal((await files.getInfo("noted/b")).metadata, undefined);
  await assert.rejects(files.write("/tmp/a", "1", { metadata }), /Only a file beneath/);
  await files.remove("noted");
});

test("files are written, read, listed, moved and removed", async () => {
  const bytes = Uint8Array.from({ length: 9_000_000 }, (_, i) => "\r\n--".charCodeAt(i % 5) || i);
  const odd = 'in/a "b" é.txt';
  const written = await files.write([
    { path: "in/big", data: bytes.buffer },
    { path: odd, data: "" },
  ]);
  assert.deepEqual(written.map(({ path }) => path), ["/home/user/in/big", `/home/user/${odd}`]);
  assert.ok(Buffer.from(bytes).equals(await files.read("in/big", { format: "bytes" })));
  await files.write("in/deep/streamed", new Blob(["hello"]).stream());
  assert.equal(await files.read("/home/user/in/deep/streamed"), "hello");

  const listing = (await files.list("in")).map(({ name, type }) => `${type} ${name}`);
  assert.deepEqual(listing, ['file a "b" é.txt', "file big", "dir deep"]);
  assert.equal(await files.exists("in/big/x"), false);
  assert.equal((await files.rename("in/big", "out/big")).size, bytes.length);
  assert.deepEqual([await files.makeDir("new"), await files.makeDir("new")], [true, false]);
  await files.remove("in");
  assert.deepEqual([await files.exists("in"), await files.exists("out/big")], [false, true]);
  await assert.rejects(files.read("missing"), { name: "FileNotFoundError" });
});

test("files outside the workspace, and signed addresses, work too", async () => {
  await files.write("/tmp/deep/x", "far");
  assert.equal((await commands.run("cat /tmp/deep/x; pwd")).stdout, "far/home/user\n");
  assert.equal(await files.read("/tmp/deep/x"), "far");
  await assert.rejects(files.read("/tmp/none"), { name: "FileNotFoundError" });
  await assert.rejects(files.write("/usr/x", ""), /Read-only/);

  const body = new FormData();
  body.append("file", new Blob(["signed"]));
  assert.ok((await fetch(await sandbox.uploadUrl("up é"), { method: "POST", body })).ok);
  const url = await sandbox.downloadUrl("up é", { useSignatureExpiration: 60 });
  assert.equal(await (await fetch(url)).text(), "signed");
});

test("a command takes input, is listed and can be joined", async () => {
  const first = await commands.run("cat", { background: true, stdin: true, envs: { A: "b" } });
  const [{ pid, args, envs }] = await commands.list();
  assert.deepEqual([pid, args.at(-1), envs], [first.pid, "cat", { A: "b" }]);
  const second = await commands.connect(pid);
  await commands.sendStdin(pid, "hello");
  await commands.closeStdin(pid);
  assert.deepEqual([(await first.wait()).stdout, (await second.wait()).stdout], ["hello", "hello"]);
  assert.deepEqual(await commands.list(), []);
  await assert.rejects(commands.connect(pid), { name: "NotFoundError" });
});

test("metrics say what the sandbox uses now", async () => {
  const [{ memUsed, memTotal, diskUsed }] = await sandbox.getMetrics();
  assert.ok(memUsed > 1e6 && memUsed < memTotal && diskUsed >= 0);
  assert.deepEqual(await sandbox.getMetrics({ end: new Date(Date.now() - 3600_000) }), []);
});

test("commands run in the same jail as the code", async () => {
  await sandbox.runCode("open('/tmp/mark', 'w').write('same')");
  const done = await commands.run("cat /tmp/mark; echo $SHOP$MORE >&2", { envs: { MORE: "b" } });
  assert.deepEqual([done.stdout, done.stderr, done.exitCode], ["same", "ab\n", 0]);
  await assert.rejects(commands.run("exit 3"), { exitCode: 3 });
  await assert.rejects(commands.run("sleep 99", { timeoutMs: 200 }), { name: "TimeoutError" });
  await assert.rejects(commands.run("head -c 20M /dev/zero"), /--max-output/);
  const background = await commands.run("sleep 99", { background: true });
  assert.equal(await background.kill(), true);
  await assert.rejects(background.wait(), { exitCode: 137 });
});

test("a paused sandbox is listed so, runs nothing and resumes with its variables", async () => {
  assert.deepEqual([await sandbox.pause(), await sandbox.pause()], [true, false]);
  const list = (query) => Sandbox.list({ query }).nextItems();
  const [listed] = await list({ metadata: { "who is": "a&b=c" }, state: ["paused"] });
  assert.equal(listed.sandboxId, sandbox.sandboxId);
  assert.deepEqual(await list({ metadata: { "who is": "other" } }), []);
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(refused(), /paused/);
  assert.equal((await (await Sandbox.connect(sandbox.sandboxId)).runCode("x")).text, "6");
});

test("a sandbox ends at its timeout, or pauses if it was asked to", async () => {
  const napper = await Sandbox.create({ timeoutMs: 1, lifecycle: { onTimeout: "pause" } });
  const brief = await Sandbox.create();
  await brief.setTimeout(1);
  while (await brief.isRunning()) await pause(50);
  assert.equal(await brief.kill(), false);
  while ((await napper.getInfo()).state === "running") await pause(50);
  assert.equal((await napper.getInfo()).state, "paused");
  assert.equal(await napper.kill(), true);
  await assert.rejects(Sandbox.connect(brief.sandboxId), { name: "SandboxNotFoundError" });
});

test("a sandbox resumes by itself if asked to, and what runs in a killed one times out", async () => {
  const napper = await Sandbox.create({ lifecycle: { onTimeout: "pause", autoResume: true } });
  await napper.runCode("x = 1");
  await napper.pause();
  assert.equal((await napper.runCode("x")).text, "1");
  const command = await napper.commands.run("sleep 99", { background: true });
  const cell = napper.runCode("print(flush=True); import time; time.sleep(99)", {
    onStdout: () => napper.kill(),
  });
  await Promise.all([cell, command.wait()].map((each) => assert.rejects(each, TimeoutError)));
});

test("forks and snapshots have the variables and files, and outlive their sandbox", async () => {
  const source = await Sandbox.create({ envs: { SHOP: "s" } });
  await source.runCode("import os; kept = 7; open('a', 'w').write('file')");
  const { snapshotId } = await source.createSnapshot({ name: "base-state" });
  const forks = await source.fork({ count: 2 });
  await source.kill();
  const listed = await Sandbox.listSnapshots({ sandboxId: source.sandboxId }).nextItems();
  assert.deepEqual(listed, [{ snapshotId, names: ["base-state:default"] }]);
  for (
    const copy of [...forks, await Sandbox.create(snapshotId), await Sandbox.create("base-state")]
  ) {
    const { text } = await copy.runCode("kept += 1; kept, open('a').read(), os.environ['SHOP']");
    assert.equal(text, "(8, 'file', 's')");
    await copy.kill();
  }
  const remove = () => Sandbox.deleteSnapshot(snapshotId);
  assert.deepEqual([await remove(), await remove()], [true, false]);
});

test("a list comes in pages", async (t) => {
  const newer = await Sandbox.create();
  t.after(() => newer.kill());
  const pages = Sandbox.list({ limit: 1 });
  const ids = [];
  while (pages.hasNext) ids.push((await pages.nextItems()).map(({ sandboxId }) => sandboxId));
  assert.deepEqual(ids.slice(0, 2), [[newer.sandboxId], [sandbox.sandboxId]]);
});

test("an SDK that ignores E2B_SANDBOX_URL has nowhere to send code", async () => {
  const { jupyterUrl } = await OlderSandbox.connect(sandbox.sandboxId);
  assert.match(jupyterUrl, /\.invalid$/);
});

test("what is lacking says so, and a wrong key is refused", async () => {
  for (
    const attempt of [
      () => refused({ language: "java" }),
      () => files.watchDir(".", () => {}),
      () => sandbox.pty.create({ cols: 80, rows: 24, onData() {} }),
      () => Sandbox.create({ network: { denyOut: ["0.0.0.0/0"] } }),
    ]
  ) {
    await assert.rejects(attempt, /not supported/, String(attempt));
  }
  await assert.rejects(Sandbox.create({ apiKey: "wrong" }), { name: "AuthenticationError" });
});
