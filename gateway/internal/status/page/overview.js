// Shows the gateway's own figures: the tiles at the top, and the facts at the foot.

import { allDevices } from "./devices.js";
import { ago, count, el, notes, printable, roughly, size, some, stamp, tile } from "./show.js";
import { backlogs } from "./uplinks.js";

function waitingTile(status) {
  const most = (field) => Math.max(0, ...backlogs(status).map((b) => b[field] ?? 0));
  const pending = most("pending"), left = most("until_drained_seconds");
  if (left > 0) return tile("Readings waiting", count(pending), `about ${roughly(left)} left`);
  return tile("Readings waiting", count(pending), pending > 0 ? `oldest ${roughly(most("oldest_age_seconds"))}` : "all delivered");
}

function bufferTile(status) {
  const { buffer } = status, used = `${size(buffer.used_bytes)} of ${size(buffer.max_bytes)} used`;
  if (buffer.full) return tile("Buffer", "full", used, "critical");
  if (buffer.evicting) return tile("Buffer", "evicting", `holds the last ${roughly(buffer.history_seconds ?? 0)}`, "critical");
  const flowing = backlogs(status).every((b) => b.pending === 0 || (b.connected && !b.no_answer_seconds && !status.clock.holding));
  return tile("Time until full", buffer.until_full_seconds ? roughly(buffer.until_full_seconds) : flowing ? "not filling" : "unknown", used);
}

function devicesTile(status) {
  const { silent_devices: silent, devices_waiting: waiting, devices_with_wrong_clocks: wrong } = status;
  const known = Math.max(status.devices_tracked, waiting ?? 0, allDevices(status).length);
  const note = notes(silent > 0 && `${count(silent)} silent`, waiting && `${count(waiting)} waiting`, (wrong > 0 || !(silent || waiting)) && some(wrong, "wrong clock"));
  return tile("Devices", count(known), note);
}

export function tiles(status) {
  const { clock } = status;
  const bound = clock.last_sync ? `within ${count(clock.error_ms ?? 1)} ms` : "no NTP answer yet";
  return [
    waitingTile(status),
    bufferTile(status),
    tile(status.fleet ? "Collector clock" : "Gateway clock", clock.quality, clock.holding ? "waiting for NTP" : bound),
    status.fleet ? tile("Gateways", count(status.fleet.gateways.length), "sending here") : devicesTile(status),
  ];
}

export function facts(status) {
  const { totals, clock, buffer } = status;
  const others = [
    [buffer.inbox, "waiting to be dated"], [totals.repeats, "dropped as repeats"], [totals.full, "dropped while full (QoS 0)"],
    [totals.damaged, "damaged before being dated"], [totals.too_late, "too late for a window"],
  ].filter(([n]) => n > 0).map(([n, what]) => `${count(n)} ${what}`);
  const answer = (server) => server.problem ?? (server.address === clock.source ? `answered ${ago(clock.last_sync, status.time)}` : "no problem");
  const rows = [
    ["Received", [some(totals.messages, "message"), some(totals.readings, "reading"), ...others].join(", ")],
    ["Time", stamp(status.time)],
    ...(clock.servers ?? []).map((server) => ["NTP", `${server.address}: ${answer(server)}`]),
    status.watermark && ["Watermark", stamp(status.watermark)],
    ...(status.listeners ?? []).map((url) => ["Listening", url]),
    !status.fleet && ["MQTT", `${some(status.broker.connections, "connection")}, ${count(status.broker.retained)} retained`],
    ...(status.uplinks ?? []).filter((u) => u.downlink).map((u) => ["Commands", `from ${u.name}: ${u.downlink.subscribed ? "up" : "down"}, ${u.downlink.commands} passed on`]),
    ...(status.subscriptions ?? []).map((s) => ["Subscribed", `${s.url}: ${s.connected ? "up" : s.last_error ?? "connecting"}`]),
  ];
  return el("dl", rows.filter(Boolean).flatMap(([term, text]) => [el("dt", term), el("dd", printable(text))]));
}
