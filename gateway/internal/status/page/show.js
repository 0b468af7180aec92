// Turns values into words and elements. Whatever the gateway sends becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

/** Makes an element from "tag" or "tag.class". Strings become text; empty children are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length > 0) node.className = classes.join(" ");
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** Replaces only the children that differ, so that a selection survives a refresh. */
export function fill(parent, ...children) {
  const fresh = children.flat().filter(Boolean).map((child) => (typeof child === "string" ? new Text(child) : child));
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
  fresh.forEach((child, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.cloneNode().isEqualNode(child.cloneNode())) fill(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
}

/** Spells out characters that are invisible or steer the direction of text, and cuts what is too long. */
export function printable(text, limit = 600) {
  const cut = text.length > limit ? text.slice(0, limit) + "…" : text;
  return cut.replace(/(?! )[\p{C}\p{Z}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
}

/** A name from outside, whole, and kept from reordering the words around it. */
export const name = (text) => el("bdi", printable(text, Infinity).replace(/^ | $/g, "\\u{20}"));

const collator = new Intl.Collator("en", { numeric: true });

export const byName = (a, b) => collator.compare(a, b) || (a < b ? -1 : 1);

/** What a search field holds. A phone's keyboard adds a space and a capital. */
export const typed = (id) => byId(id).value.trim().toLowerCase();

/** One of the gateway's sentences, with `this` set as code. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? el("code", part) : part));

export const count = (n) => n.toLocaleString("en");

export const some = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export function roughly(seconds) {
  const hour = 3600, day = 24 * hour, year = 365 * day;
  if (seconds < 120) return `${Math.max(0, Math.floor(seconds))} s`;
  if (seconds < 2 * hour) return `${Math.round(seconds / 60)} min`;
  if (seconds < 2 * day) return `${Math.round(seconds / hour)} h`;
  if (seconds < 2 * year) return `${Math.round(seconds / day)} days`;
  return `${Math.floor(seconds / year)} years`;
}

export const skew = (ms) => `${roughly(Math.abs(ms) / 1000)} ${ms < 0 ? "behind" : "ahead"}`;

function inUnits(bytes, step, units) {
  let value = bytes / step;
  for (; value >= step && units.length > 1; units.shift()) value /= step;
  return `${Number(value.toFixed(1))} ${units[0]}`;
}

export const size = (bytes) => inUnits(bytes, 1024, ["KiB", "MiB", "GiB", "TiB"]);

export const carrierSize = (bytes) => inUnits(bytes, 1000, ["kB", "MB", "GB", "TB"]);

export const stamp = (time) => (time ? `${time.slice(0, 19).replace("T", " ")} UTC` : "none yet");

// Ages go by the gateway's time, since the browser's clock may be the wrong one.
export const since = (time, now) => (Date.parse(now) - Date.parse(time)) / 1000;

export const ago = (time, now) => `${roughly(since(time, now))} ago`;

export const notes = (...parts) => parts.filter(Boolean).join(" · ");

export const rest = (total, shown) => total > shown && el("small", `${count(shown)} of ${count(total)} are shown.`);

// A site may send any word as a level, and only these become a class.
const toneOf = (word) => (["ok", "warning", "critical"].includes(word) ? word : "notice");

export const badge = (tone, text) => el(`span.badge.${toneOf(tone)}`, text);

export const tile = (title, value, note, tone) => el(tone ? `div.${tone}` : "div", el("small", title), el("b", value), el("small", note));

/** The cause of another gateway's warning is never set as code, as any part of it may be a name. */
export function warning({ severity, code, cause, fix, plain_text: plain }, { foreign = false } = {}) {
  const words = (text, asIs) => (asIs ? printable(text, Infinity) : prose(printable(text, Infinity)));
  return el(`li.${toneOf(severity)}`, el("p", badge(severity, printable(`${severity}: ${code}`)), " ", words(cause, plain || foreign)), el("small", words(fix, plain)));
}

export function table(headings, rows) {
  const head = el("thead", el("tr", headings.map((heading) => el("th", heading))));
  const body = el("tbody", rows.map((cells) => el("tr", cells.map((cell) => el("td", cell)))));
  return el("div.scroll", el("table", head, body));
}
