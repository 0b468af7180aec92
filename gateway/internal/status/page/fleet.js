// Shows a collector's sites, the worst first. All that a site says of itself is only ever text.

import { ago, badge, byId, byName, count, el, fill, name, notes, printable, rest, roughly, since, size, some, stamp, tile, typed, warning } from "./show.js";

const rowsAtOnce = 100;
const headings = ["Site", "Last contact", "Waiting", "Watermark", "Records", "Audit"];

let status, maxRows = rowsAtOnce;

const sum = (sites, of) => sites.reduce((total, site) => total + (of(site) ?? 0), 0);

function auditTile(sites) {
  const audited = sites.filter((site) => site.audit), having = (state) => audited.filter((site) => site.audit.state === state).length;
  const missing = sum(audited, (site) => site.audit.missing_records), lost = sum(audited, (site) => site.audit.lost_records);
  const note = `${count(having("complete"))} of ${some(sites.length, "site")} complete`;
  if (audited.length === 0) return tile("Data", "no audit", "no site is audited yet");
  if (having("missing") > 0) return tile("Data", missing > 0 ? `${count(missing)} missing` : "missing", note, "warning");
  if (having("lost") > 0) return tile("Data", `${count(lost)} lost`, note, "warning");
  if (having("carried") > 0) return tile("Data", "on its way", note);
  if (having("checking") > 0) return tile("Data", "checking", note);
  const isAll = audited.length === sites.length && !sites.some((site) => site.silent);
  return isAll ? tile("Data", "complete", note, "ok") : tile("Data", "none missing", note);
}

function tiles(sites) {
  const having = (test) => sites.filter(test).length;
  const troubled = having((site) => site.troubled), silent = having((site) => site.silent), unknown = having((site) => site.level === "unknown");
  const devices = sum(sites, (site) => site.silent_devices);
  const where = devices > 0 ? `at ${some(having((site) => site.silent_devices > 0), "site")}` : unknown > 0 ? `unknown at ${some(unknown, "site")}` : "all are reporting";
  const worst = having((site) => site.troubled && site.level === "critical") > 0 ? "critical" : "warning";
  return [
    tile("Sites in trouble", count(troubled), `of ${some(sites.length, "site")}`, troubled > 0 && worst),
    tile("Silent sites", count(silent), `${count(sites.length - silent)} in contact`, silent > 0 && "warning"),
    tile("Silent devices", count(devices), where, devices > 0 && "warning"),
    auditTile(sites),
  ];
}

function audit({ audit: a, silent }) {
  if (!a) return el("small", "none");
  const amount = (n, word) => (n > 0 ? `${count(n)} ${word}` : word);
  const [tone, text] = {
    complete: silent ? ["notice", "complete so far"] : ["ok", "complete"], carried: ["notice", amount(a.carried_readings, "carried")],
    lost: ["warning", amount(a.lost_records, "lost")], missing: ["warning", (a.estimate ? "about " : "") + amount(a.missing_records, "missing")],
  }[a.state] ?? ["notice", a.state];
  return badge(tone, text);
}

function badges(site) {
  const levels = { unknown: !site.health_old && badge("notice", "no health"), ok: !site.troubled && badge("ok", "ok") };
  const level = levels[site.level] ?? badge(site.level, printable(site.level));
  return [
    site.silent && badge(site.troubled ? "warning" : "notice", "silent"), level,
    site.health_old && badge("notice", `health is ${roughly(since(site.health_time, status.time))} old`),
  ].filter(Boolean).flatMap((mark) => [" ", mark]);
}

/** What the site last said of itself. */
function health(site) {
  const { silent_devices: silent, silent_device_names: names = [], backlog, buffer, clock } = site;
  const listed = names.flatMap((text, i) => [i > 0 ? ", " : ": ", el("b", name(text))]);
  const more = names.length > 0 && silent > names.length && `, and ${count(silent - names.length)} more`;
  const figures = site.troubled && site.health_time && notes(
    `Reported ${ago(site.health_time, status.time)}`,
    backlog && `${some(backlog.pending, "reading")} waiting${backlog.pending > 0 ? `, oldest ${roughly(backlog.oldest_age_seconds)}` : ""}`,
    buffer && `${size(buffer.used_bytes)} of ${size(buffer.max_bytes)} used`,
    buffer?.until_full_seconds && `full in ${roughly(buffer.until_full_seconds)}`,
    clock && `clock ${printable(clock.quality)}`);
  const parts = [
    silent > 0 && el("p.trouble", some(silent, "silent device"), listed, more),
    site.warnings.length > 0 && el("ul", site.warnings.map((w) => warning(w, { foreign: true }))),
    figures && el("small", figures),
  ];
  return parts.some(Boolean) && el(site.health_old ? "div.health.old" : "div.health", parts);
}

/** What the collector itself has found. */
function findings(site) {
  const { state = "complete", why, complete_until: until } = site.audit ?? {};
  return [
    site.silent && el("p.trouble", `Nothing has come for ${roughly(since(site.last_contact, status.time))}. Check the site's power and link.`),
    site.shared_id && el("p.trouble", "Two gateways seem to use this id."),
    (state !== "complete" || (site.silent && until)) && el(state === "missing" || state === "lost" ? "p.trouble" : "small", printable(why ?? ""), until && ` Complete until ${stamp(until)}.`),
    site.missing > 0 && el("small", `${some(site.missing, "record")} reported in gaps, in all.`),
  ];
}

function rows(site) {
  const cells = [
    [el("b", name(site.gateway)), ...badges(site)],
    ago(site.last_contact, status.time),
    site.backlog ? el(site.health_old ? "span.old" : "span", count(site.backlog.pending)) : "–",
    site.watermark ? ago(site.watermark, status.time) : "none yet",
    [count(site.records), site.repeats > 0 && el("small", some(site.repeats, "repeat"))],
    audit(site),
  ];
  const details = el("td", findings(site), health(site));
  details.colSpan = headings.length;
  return el("tbody", el("tr", cells.map((cell) => el("td", cell))), details.hasChildNodes() && el("tr.details", details));
}

function matches(site, wanted) {
  const words = [site.gateway, ...(site.silent_device_names ?? []), ...site.warnings.map((w) => w.code)];
  return words.some((word) => word.toLowerCase().includes(wanted));
}

// Sites that are well rank by watermark, which would never stand still.
const place = (site) => (site.troubled || site.silent || site.warnings.length > 0 ? site.rank : Number.MAX_SAFE_INTEGER);
const inOrder = (a, b) => place(a) - place(b) || byName(a.gateway, b.gateway);

function showSites() {
  const { gateways, watermark } = status.fleet, wanted = typed("site-filter");
  const matching = gateways.filter((site) => matches(site, wanted)).sort(inOrder);
  const shown = matching.slice(0, maxRows);
  const head = el("thead", el("tr", headings.map((heading) => el("th", heading))));
  fill(byId("site-list"),
    shown.length > 0 ? el("div.scroll", el("table", head, shown.map(rows))) : el("small", wanted ? "No site matches." : "No site has sent anything yet."),
    rest(matching.length, shown.length),
    el("small", `Lowest watermark: ${stamp(watermark)}`));
  byId("more-sites").hidden = shown.length === matching.length;
}

export function showFleet(fresh) {
  status = fresh;
  byId("fleet").hidden = byId("fleet-tiles").hidden = byId("own").hidden = !status.fleet;
  if (!status.fleet) return;
  fill(byId("fleet-tiles"), tiles(status.fleet.gateways));
  showSites();
}

byId("site-filter").addEventListener("input", showSites);
byId("more-sites").addEventListener("click", () => {
  maxRows += rowsAtOnce;
  showSites();
});
