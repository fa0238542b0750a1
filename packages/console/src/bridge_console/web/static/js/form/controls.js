// One labelled input, with its help and the server's objections. `form` is the editor's state.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { inline } from "../parts.js";
import { dotted } from "./draft.js";

/** The objections to a path, each shown once. With `below`, also those to anything under it. */
export function errors(form, path, { below = false } = {}) {
  const found = form.claimErrors(dotted(path), below);
  return (
    found.length > 0 &&
    h(
      "div.errors",
      { id: `${dotted(path)}-error`, tabindex: -1 },
      found.map((message) => h("p", icon("alert"), h("span", message))),
    )
  );
}

export function help(path, text) {
  return text && h("p.help", { id: `${dotted(path)}-help` }, inline(text));
}

export const requiredMark = () => h("span.required", { "aria-hidden": true }, "required");

/** `control` gets the attributes that tie it to its label, help and errors. */
export function labelled(form, path, { title, description, required, wide }, control) {
  const id = dotted(path);
  const objections = errors(form, path, { below: true });
  const attributes = {
    id,
    "aria-describedby": `${id}-error ${id}-help`,
    "aria-invalid": Boolean(objections),
    "aria-required": Boolean(required),
  };
  return h(
    "div.field",
    { id: `${id}-field`, class: wide && "wide" },
    h("label", { for: id }, title, required && requiredMark()),
    control(attributes),
    objections,
    help(path, description),
  );
}

export function textInput(form, path, attributes, { suggestions, parse = (text) => text } = {}) {
  const list = suggestions && `${attributes.id}-choices`;
  const oninput = ({ target: { value } }) =>
    form.set(path, value.trim() === "" ? undefined : parse(value.trim()));
  return [
    h("input", {
      type: "text",
      autocomplete: "off",
      spellcheck: "false",
      value: form.get(path),
      list,
      oninput,
      ...attributes,
    }),
    list &&
      h(
        "datalist",
        { id: list },
        suggestions.map((value) => h("option", { value })),
      ),
  ];
}

/** `choices` are [value, text] pairs. A stored value that is not among them is offered too. */
export function select(attributes, choices, current, choose) {
  const all = choices.some(([value]) => value === current)
    ? choices
    : [...choices, [current, current ?? "Choose…"]];
  return h(
    "select",
    { ...attributes, onchange: ({ target }) => choose(all[target.selectedIndex][0]) },
    all.map(([value, text]) =>
      h("option", { value: String(value ?? ""), selected: value === current }, text),
    ),
  );
}

/** Text that is no number is sent as it is, so that the API server names the mistake. */
export const asNumber = (text) => (/^-?\d+$/.test(text) ? Number(text) : text);
