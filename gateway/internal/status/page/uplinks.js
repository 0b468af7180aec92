// Shows each uplink: its state, its use of data, and its counts.

import { badge, carrierSize, count, el, name, notes, printable, prose, roughly, size } from "./show.js";

/** The uplinks, or one with no name while there is none. */
export const backlogs = (status) => (status.unrouted ? [{ ...status.unrouted, name: "" }] : status.uplinks);

function state(u) {
  if (u.no_answer_seconds) return badge("warning", `no answer for ${roughly(u.no_answer_seconds)}`);
  if (u.until_drained_seconds) return badge("ok", `draining, about ${roughly(u.until_drained_seconds)} left`);
  return u.connected ? badge("ok", "up") : badge("warning", u.last_error ? "down" : "connecting");
}

function dataUse(d) {
  const parts = notes(
    `${carrierSize(d.used_bytes)} used this month`,
    d.projected_bytes > 0 && `${carrierSize(d.projected_bytes)} by its end`,
    d.bytes_per_month > 0 && `${carrierSize(d.bytes_per_month)} in 30 days`,
    d.max_bytes && `budget ${carrierSize(d.max_bytes)}`,
    d.exhausted ? "waiting for the budget" : d.linger_seconds >= 1 && `lingers ${roughly(d.linger_seconds)}`,
  );
  return el("p", el("small", parts, d.advice && ". ", d.advice && prose(d.advice)));
}

export function uplink(u) {
  const term = (sign, n, word) => el(n === 0 ? "span.zero" : "span", el("i", sign), el("b", count(n)), el("small", word));
  const title = u.name ? ["Uplink ", name(u.name), " ", state(u)] : "No uplink";
  const aside = notes(u.name && !u.required && "not required", u.pending > 0 && `oldest ${roughly(u.oldest_age_seconds)}`, u.name && `${size(u.bytes_sent)} sent`);
  return el("div.uplink",
    el("div.heading", el("h2", title), el("small", aside)),
    u.last_error && el("p.trouble", printable(u.last_error)),
    u.data && dataUse(u.data),
    el("p.sum",
      term("", u.accepted, "accepted"), term("=", u.delivered, "delivered"), term("+", u.pending, "waiting"),
      term("+", u.evicted, "evicted"), term("+", u.refused, "refused"), term("+", u.damaged, "damaged")));
}
