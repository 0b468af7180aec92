// Asks the gateway for its status every few seconds, and shows it.

import { get } from "./ask.js";
import { drawChart } from "./chart.js";
import { showDevices } from "./devices.js";
import { showFleet } from "./fleet.js";
import { facts, tiles } from "./overview.js";
import { byId, fill, name, printable, prose, roughly, warning } from "./show.js";
import { backlogs, uplink } from "./uplinks.js";

const refreshMs = 2000, msPerSite = 5; // a large fleet's status is long

let status, charts, lastContact;

function showSummary(tone, words, mark) {
  byId("summary").className = tone;
  fill(byId("summary"), words);
  document.title = `${mark}${status ? printable(status.gateway) + " · " : ""}Tidemark`;
}

function showChart() {
  fill(byId("chart"), drawChart(charts?.[byId("chart-range").selectedIndex], byId("chart").clientWidth));
}

function show() {
  status.devices ??= [];
  if (status.fleet) status.fleet.gateways ??= [];
  const plain = status.warnings.some((w) => w.plain_text && (w === status.warnings[0] || status.level === "ok"));
  showSummary(status.level, plain ? status.summary : prose(status.summary), status.level === "ok" ? "" : "⚠ ");
  fill(byId("gateway"), name(status.gateway));
  fill(byId("about"), `${printable(status.version)} · up ${roughly(status.uptime_seconds)}`);
  // Each site's own are shown with the site.
  fill(byId("warnings"), status.warnings.filter((w) => w.code !== "site_warning").map((w) => warning(w)));
  fill(byId("tiles"), tiles(status));
  fill(byId("uplinks"), backlogs(status).map(uplink));
  fill(byId("chart-uplink"), backlogs(status).map((u) => new Option(printable(u.name), u.name)));
  fill(byId("facts"), facts(status));
  showDevices(status);
  showFleet(status);
  byId("chart-uplink").hidden = backlogs(status).length < 2;
  byId("details").hidden = false;
  byId("details").className = "";
}

function showLost(error) {
  const since = lastContact ? ` What follows is ${roughly((Date.now() - lastContact) / 1000)} old.` : "";
  const sentence = error.stuck ?? "No contact with the gateway, so this page cannot tell whether data is safe: check your connection, then `systemctl status tidemark`.";
  showSummary("critical", prose(sentence + since), "No contact · ");
  byId("details").className = "stale";
}

async function refreshChart() {
  const uplinkName = byId("chart-uplink").value;
  const fresh = await get(`charts?uplink=${encodeURIComponent(uplinkName)}`).catch(() => charts);
  if (uplinkName !== byId("chart-uplink").value) return;
  charts = fresh;
  showChart();
}

async function refresh() {
  try {
    status = await get("status");
  } catch (error) {
    return showLost(error);
  }
  lastContact = Date.now();
  show();
  await refreshChart();
}

// A hidden page asks nothing, and what it shows on waking is marked as old until the answer comes.
async function poll() {
  try {
    if (document.hidden && status) byId("details").className = "stale";
    else await refresh();
  } finally {
    setTimeout(poll, refreshMs + msPerSite * (status?.fleet?.gateways.length ?? 0));
  }
}

byId("chart-range").addEventListener("change", showChart);
byId("chart-uplink").addEventListener("change", () => {
  charts = undefined;
  refreshChart();
});
addEventListener("resize", showChart);
poll();
