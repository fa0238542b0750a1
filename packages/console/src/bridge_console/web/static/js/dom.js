// Building and updating the page. Strings only ever become text nodes and attribute values.

const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit"];

/** h("a.button.primary", {href}, "Text"). The attributes are optional; false and null are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (name === "class") classes.push(value);
    else if (name === "value" && tag === "textarea") element.value = value;
    else if (value === true || (value === false && name.startsWith("aria-"))) {
      element.setAttribute(name, name.startsWith("aria-") ? value : "");
    } else if (value !== false && value != null) element.setAttribute(name, value);
  }
  if (classes.some(Boolean)) element.className = classes.filter(Boolean).join(" ");
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child || child === 0);
}

/** Make `parent` show `children`, reusing its nodes so that focus, selection and scrolling survive. */
export function show(parent, ...children) {
  reconcile(parent, h("div", children));
}

function reconcile(parent, model) {
  const wanted = [...model.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  for (const old of [...parent.children]) if (old.id && !ids.has(old.id)) old.remove();
  wanted.forEach((node, index) => {
    // A node with an id is never moved: what stands before it gives way.
    const twin = node.id && [...parent.childNodes].slice(index).find((old) => old.id === node.id);
    while (twin && parent.childNodes[index] !== twin) parent.childNodes[index].remove();
    const old = parent.childNodes[index];
    if (old?.nodeName === node.nodeName && old.id === node.id) update(old, node);
    else if (old && !old.id) old.replaceWith(node);
    else parent.insertBefore(node, old ?? null);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  // Read first: reconciling takes a select's options away.
  const { value, checked } = node;
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = node[name];
  reconcile(old, node);
  if (old.matches("input[type=radio]")) old.checked = checked;
  else if (old.matches("select") || (old.matches("input, textarea") && old !== document.activeElement)) {
    if (old.value !== value) old.value = value;
  }
}
