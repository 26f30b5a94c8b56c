// Everything that a tenant wrote goes into the page as a text node, through `element`.

const REFRESH_MS = 3000;
const HOUR = 3600;
const SVG = "http://www.w3.org/2000/svg";

const $ = (selector) => document.querySelector(selector);
const view = { skip: 0, pageSize: 0, opened: null, asked: 0, timer: 0 };
let cpuSeen = new Map(); // by kernel id: {seconds, at, rate}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child));
  return made;
}

function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return `${+(bytes / 1024 ** power).toPrecision(3)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function duration(seconds) {
  const units = [["d", 24 * HOUR], ["h", HOUR], ["min", 60], ["s", 1]];
  const [unit, length] = units.find(([, each]) => seconds >= each) ?? ["ms", 0.001];
  return `${Math.round(seconds / length)} ${unit}`;
}

async function call(method, path) {
  const headers = { Authorization: `Bearer ${sessionStorage.token}` };
  const reply = await fetch(`console/${path}`, { method, headers });
  const body = reply.status === 204 ? null : await reply.json();
  if (!reply.ok) throw Object.assign(new Error(body.message), { status: reply.status });
  return body;
}

function chart(title, values, slots, headline, show) {
  const svg = document.createElementNS(SVG, "svg");
  const top = Math.max(...values);
  svg.setAttribute("viewBox", `0 0 ${slots} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  const bars = values.map((value, at) => {
    const height = Math.max(value / (top || 1), 0.02);
    return `M${slots - values.length + at} 1v${-height}h1V1z`;
  });
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", bars.join(""));
  return element(
    "figure",
    { title: `The last hour; at most ${show(top)}` },
    element("figcaption", {}, title),
    element("strong", {}, show(headline)),
    svg,
  );
}

function showCharts({ step, samples }) {
  const series = (key) => samples.map((sample) => sample[key]);
  const [now, slots] = [samples.at(-1), HOUR / step];
  const latency = series("latency").findLast((each) => each) ?? 0;
  const refused = series("refusals").reduce((sum, each) => sum + each);
  $("#charts").replaceChildren(
    chart("Running", series("running"), slots, now.running, String),
    chart("Busy", series("busy"), slots, now.busy, String),
    chart("95% answered within", series("latency"), slots, latency, duration),
    chart("Refused this hour", series("refusals"), slots, refused, String),
  );
}

function gauge(label, used, limit, show) {
  const cell = element("td", {}, element("span", {}, used === undefined ? "–" : show(used)));
  cell.dataset.label = label;
  if (used === undefined || !limit) return cell;
  const fill = element("div", { className: used > 0.9 * limit ? "high" : "" });
  fill.style.width = `${Math.min(100 * used / limit, 100)}%`;
  cell.firstChild.append(element("small", {}, ` of ${show(limit)}`));
  cell.append(element("div", { className: "bar" }, fill));
  return cell;
}

// Processors in use, which takes two readings a second or more apart.
function readCpu({ kernel_id: id, usage }) {
  const [before, at] = [cpuSeen.get(id), performance.now() / 1000];
  if (before && at - before.at < 1) return before;
  const rate = before && Math.max(usage.cpu_seconds - before.seconds, 0) / (at - before.at);
  return { seconds: usage.cpu_seconds, at, rate };
}

function row(session) {
  const { name, tenant, profile, status, cell, usage, limits } = session;
  const ended = status === "ended";
  const since = duration(Math.max(cell?.seconds ?? session.quiet, 1));
  const open = { disabled: !session.open, onclick: () => openSession(session) };
  return element(
    "tr",
    {},
    element(
      "td",
      {},
      element("button", open, name),
      element("small", {}, `${tenant} · ${profile}`),
    ),
    element(
      "td",
      {},
      element("span", { className: status }, `${ended ? "at rest" : status} for ${since}`),
      cell?.code && element("code", {}, cell.code),
    ),
    gauge(
      "CPU",
      ended ? undefined : cpuSeen.get(session.kernel_id).rate,
      limits.cpus,
      (n) => `${+n.toFixed(2)}`,
    ),
    gauge("Memory", usage.memory, limits.memory, size),
    gauge("Disk", usage.disk, limits.disk, size),
  );
}

function showSessions({ sessions, matches, page_size }) {
  const rows = $("tbody");
  const focused = [...rows.children].findIndex((each) => each.contains(document.activeElement));
  const isNew = !matches && !$("#search").value;
  cpuSeen = new Map(sessions.map((each) => [each.kernel_id, readCpu(each)]));
  rows.replaceChildren(...sessions.map(row));
  rows.children[focused]?.querySelector("button").focus();
  view.pageSize = page_size;
  const last = view.skip + sessions.length;
  $("#range").textContent = sessions.length ? `${view.skip + 1}–${last} of ${matches}` : "none";
  $("#previous").disabled = !view.skip;
  $("#next").disabled = last >= matches;
  $("table").hidden = $("#tools").hidden = isNew;
  $("#empty").hidden = !isNew;
}

async function refresh() {
  const asked = ++view.asked;
  clearTimeout(view.timer);
  try {
    if (!sessionStorage.token) return;
    const query = new URLSearchParams({ skip: view.skip, search: $("#search").value.trim() });
    const overview = document.hidden ? null : await call("GET", `overview?${query}`);
    if (!overview || asked !== view.asked) return;
    showCharts(overview.history);
    showSessions(overview);
    $("#problem").textContent = "";
    $("main").hidden = false;
  } catch (error) {
    $("#problem").textContent = error.status ? error.message : "The server does not answer.";
    if (error.status === 401 || error.status === 403) sessionStorage.removeItem("token");
  } finally {
    $("#sign-in").hidden = Boolean(sessionStorage.token);
    $("main").hidden ||= !sessionStorage.token;
    if (asked === view.asked) view.timer = setTimeout(refresh, REFRESH_MS);
  }
}

function cellItem({ code, status, wall_ms, error }, number) {
  const outcome = status ? `${status}, ${duration(wall_ms / 1000)}` : "no result";
  return element(
    "li",
    {},
    element("small", {}, `Cell ${number} · ${outcome}`),
    element("pre", {}, code),
    error && element("pre", { className: "error" }, `${error.name}: ${error.message}`),
  );
}

// Does the action, if any, and then shows the session's cells, newest first.
async function visit(action) {
  const path = `sessions/${view.opened.kernel_id}`;
  $("#outcome").textContent = "";
  try {
    if (action) await call("POST", `${path}/${action}`);
    const { cells, count } = await call("GET", `${path}/cells`);
    $("#cells").replaceChildren(...cells.reverse().map((cell, at) => cellItem(cell, count - at)));
  } catch (error) {
    $("#outcome").textContent = error.message;
  }
  refresh();
}

function openSession(session) {
  view.opened = session;
  $("dialog h2").textContent = session.name;
  $("#about").textContent =
    `Tenant ${session.tenant}, profile ${session.profile}, id ${session.kernel_id}`;
  $("#cells").replaceChildren();
  $("dialog").showModal();
  visit();
}

function turnTo(skip) {
  view.skip = Math.max(skip, 0);
  refresh();
}

$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = event.target.token.value.trim();
  event.target.reset();
  refresh();
};
$("#search").oninput = () => turnTo(0);
$("#previous").onclick = () => turnTo(view.skip - view.pageSize);
$("#next").onclick = () => turnTo(view.skip + view.pageSize);
$("#interrupt").onclick = () => visit("interrupt");
$("#rest").onclick = () => visit("rest");
$("#close").onclick = () => $("dialog").close();
document.onvisibilitychange = refresh;
$("#empty pre").textContent = `curl -H "Authorization: Bearer $KERNELHOST_TOKEN" \\
  ${new URL("v1/sessions/first/execute", location)} -d '{"code": "1 + 1"}'`;
refresh();
