// A reference to a Secret, checked against the cluster while it is typed. Only names reach the page.

import { within } from "../api.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { errors, help, labelled, requiredMark, textInput } from "./controls.js";
import { dotted } from "./draft.js";

export const isSecretReference = (path, schema) =>
  /secretRef$/i.test(path.at(-1)) && schema.type === "object";

export const isSecretName = (path) => ["secret", "secretName"].includes(path.at(-1));

export function secretReference(form, path, schema, about) {
  const id = dotted(path);
  const [name, key] = [
    [...path, "name"],
    [...path, "key"],
  ];
  const found = lookUp(form, form.get(name));
  const required = { "aria-required": Boolean(about.required) };
  return h(
    "div.field.wide",
    { id, role: "group", "aria-labelledby": `${id}-title` },
    h("span.label", { id: `${id}-title` }, about.title, about.required && requiredMark()),
    h(
      "div.pair",
      labelled(form, name, { title: "Name" }, (it) => nameInput(form, name, { ...it, ...required })),
      schema.properties.key &&
        labelled(form, key, { title: "Key" }, (it) =>
          textInput(form, key, { ...it, ...required }, { suggestions: found?.value?.keys ?? [] }),
        ),
    ),
    verdict(form, id, found, form.get(key)),
    errors(form, path),
    help(path, about.description),
  );
}

export function secretName(form, path, about) {
  return labelled(form, path, about, (it) => [
    nameInput(form, path, it),
    verdict(form, it.id, lookUp(form, form.get(path))),
  ]);
}

function nameInput(form, path, attributes) {
  const names = form.lookUp(within(form.namespace, "secrets")).value?.items;
  return textInput(form, path, attributes, { suggestions: names ?? [] });
}

function lookUp(form, name) {
  return name && form.lookUp(within(form.namespace, "secrets", name));
}

function verdict(form, id, found, key) {
  const [tone, symbol, text] = found ? judge(found, key, form.namespace) : [];
  return h("p.verdict", { id: `${id}-verdict`, class: tone, role: "status" }, found && [icon(symbol), text]);
}

function judge({ value, problem }, key, namespace) {
  if (problem) {
    const causes = { Forbidden: "you may not read this Secret.", Invalid: "that is not a valid name." };
    return ["idle", "info", `Cannot be checked: ${causes[problem.reason] ?? problem.message}`];
  }
  if (!value) return ["idle", "spinner", "Checking…"];
  if (!value.exists)
    return ["warn", "alert", `No such Secret in ${namespace}. You can save now and create it later.`];
  if (!key) return ["ok", "check", `The Secret exists, with the keys: ${value.keys.join(", ") || "none"}.`];
  if (!value.keys.includes(key))
    return ["warn", "alert", `The Secret has no such key. It has: ${value.keys.join(", ") || "none"}.`];
  return value.emptyKeys.includes(key)
    ? ["warn", "alert", "That key is empty."]
    : ["ok", "check", "The Secret and its key exist."];
}
