// The details of a resource: conditions, workloads, history and Events.

import { h } from "../dom.js";
import { ago, badge, card, elapsed, inline, prose, table } from "../parts.js";
import { words } from "../status.js";

const RECENT_EVENTS = 8;
const OUTCOMES = { Succeeded: "ok", InProgress: "busy", Failed: "bad" };
// For every other type, True is the good state.
const WHEN_TRUE = {
  Stalled: "bad",
  Drifted: "warn",
  Remediated: "warn",
  SpecDeferred: "warn",
  Suspended: "warn",
  Reconciling: "busy",
  Progressing: "busy",
};

const empty = (text) => h("p.empty", text);

function toneOf({ type, status }) {
  if (status === "True") return WHEN_TRUE[type] ?? "ok";
  return status === "False" && !(type in WHEN_TRUE) ? "warn" : "idle";
}

export function conditions(all) {
  const item = (it) =>
    h(
      "details.condition",
      { id: `condition-${it.type}` },
      h(
        "summary",
        h("span", h("strong", it.type), h("small", words(it.reason))),
        badge(toneOf(it), it.status),
      ),
      h("div", prose(it.message), h("small", "Changed ", ago(it.lastTransitionTime))),
    );
  const ordered = all.toSorted(
    (a, b) => (b.type === "Ready") - (a.type === "Ready") || a.type.localeCompare(b.type),
  );
  return card(
    "Conditions",
    null,
    all.length ? ordered.map(item) : empty("The controller has reported nothing yet."),
  );
}

export function workloads(all) {
  const row = (it) => [
    [h("strong", it.name), h("small", it.kind)],
    it.images.map((image) => h("code.block", { title: image }, image.split("/").pop())),
    `${it.available} of ${it.desired}`,
    it.rolledOut ? badge("ok", "Rolled out") : badge("busy", `${it.updated} of ${it.desired} updated`),
  ];
  return card(
    "Workloads",
    null,
    all.length ? table(["Name", "Image", "Available", "Rollout"], all.map(row)) : empty("No workloads."),
  );
}

export function history(all) {
  const row = (it) => [
    [h("strong", `${it.action} ${it.version}`), it.message && h("small", inline(it.message))],
    ago(it.startedAt),
    elapsed(it.startedAt, it.finishedAt ?? undefined),
    badge(OUTCOMES[it.outcome] ?? "idle", words(it.outcome)),
  ];
  return card(
    "History",
    null,
    all.length
      ? table(["Change", "Started", "Took", "Outcome"], all.map(row))
      : empty("Nothing was deployed yet."),
  );
}

export function events(all) {
  const list = (some) =>
    h(
      "ol.events",
      some.map((it) =>
        h(
          "li",
          h("span.dot", {
            class: it.warning ? "warn" : "idle",
            role: "img",
            "aria-label": it.warning ? "Warning" : "Normal",
          }),
          h(
            "div",
            h("strong", words(it.reason)),
            it.count > 1 && h("span.muted", ` × ${it.count}`),
            h("small", inline(it.message)),
          ),
          ago(it.at),
        ),
      ),
    );
  const older = all.slice(RECENT_EVENTS);
  return card(
    "Events",
    null,
    all.length ? list(all.slice(0, RECENT_EVENTS)) : empty("No recent Events."),
    older.length > 0 && h("details.entry", h("summary", `${older.length} older`), list(older)),
  );
}
