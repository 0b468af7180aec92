// Shows the devices: the silent ones at the top of the page, and all of them in a list that can be searched.

import { get } from "./ask.js";
import { ago, badge, byId, byName, count, el, fill, name, printable, prose, rest, roughly, since, skew, some, table, typed } from "./show.js";

const maxRows = 50, maxSilent = 8;

let status;
let found; // the gateway's answer to a search, with what was asked
let searching = false;

/** Joins the devices that wait for NTP to those that are known. */
export function allDevices({ devices, waiting_devices: waiting = [] }) {
  const joined = new Map(devices.map((d) => [d.name, d]));
  for (const w of waiting) {
    const known = joined.get(w.name) ?? { name: w.name, readings: 0, clock: "unjudged" };
    joined.set(w.name, { ...known, silent: false, waiting: w.messages, last_seen: w.last_seen });
  }
  return [...joined.values()];
}

const concern = (d) => (d.silent ? 3 : d.advice || d.problem ? 2 : d.waiting ? 1 : 0);
// By name, as rows in order of last seen would never stand still.
const inOrder = (devices) => devices.sort((a, b) => concern(b) - concern(a) || byName(a.name, b.name));

const silence = (d) => badge("warning", `silent for ${roughly(since(d.last_seen, status.time))}`);
const period = (d) => `expected every ${roughly(d.expect_every_seconds)}`;
const values = (d) => d.values && el("small.values", d.values.map((v) => el("span", name(v.name), " ", el("b", name(v.value)))));
const clock = (d) => ({ ok: "ok", unjudged: "not judged yet" })[d.clock] ?? badge("warning", d.clock === "unset" ? "not set" : skew(d.skew_ms));

function row(d) {
  const about = [
    name(d.name), " ",
    d.silent && [badge("warning", "silent"), el("small", period(d))],
    d.waiting && badge("notice", `${some(d.waiting, "message")} waiting`),
    d.advice && el("small", prose(d.advice)), d.problem && el("small", printable(d.problem)), values(d),
  ];
  return [about.flat(), count(d.readings), ago(d.last_seen, status.time), clock(d)];
}

function showSilent() {
  const shown = inOrder(allDevices(status).filter((d) => d.silent)).slice(0, maxSilent);
  const item = (d) => el("li", el("b", name(d.name)), " ", silence(d), el("small", period(d)), values(d));
  byId("silent").hidden = shown.length === 0;
  fill(byId("silent"), el("h2", some(status.silent_devices, "silent device")), el("ul", shown.map(item)), rest(status.silent_devices, shown.length));
}

function nothing(wanted) {
  if (wanted) return found?.wanted === wanted || isWhole() ? "No device matches." : "Searching…";
  return status.buffer.inbox > 0 ? `${some(status.buffer.inbox, "message")} waiting to be dated.` : "No device has published yet.";
}

function showList() {
  const wanted = typed("filter");
  const matching = found?.wanted === wanted ? allDevices(found) : allDevices(status).filter((d) => d.name.toLowerCase().includes(wanted));
  const shown = inOrder(matching).slice(0, maxRows);
  const total = wanted ? matching.length : Math.max(matching.length, status.devices_tracked, status.devices_waiting ?? 0);
  byId("devices").hidden = Boolean(status.fleet);
  fill(byId("device-list"),
    shown.length > 0 ? table(["Device", "Readings", "Last seen", "Clock"], shown.map(row)) : el("small", nothing(wanted)),
    rest(total, shown.length));
}

const isWhole = () => status.devices.length >= status.devices_tracked && (status.waiting_devices?.length ?? 0) >= (status.devices_waiting ?? 0);

/** The status lists only so many devices. Beyond that the gateway searches, one question at a time. */
async function search() {
  const wanted = typed("filter");
  if (!wanted || isWhole()) found = undefined;
  showList();
  if (!wanted || isWhole() || searching) return;
  searching = true;
  found = await get(`devices?find=${encodeURIComponent(wanted)}`).then((answer) => ({ ...answer, wanted }), () => found);
  searching = false;
  if (wanted === typed("filter")) showList();
  else await search();
}

export function showDevices(fresh) {
  status = fresh;
  showSilent();
  search();
}

byId("filter").addEventListener("input", search);
