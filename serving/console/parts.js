// What the pages are built of. Text only ever becomes a text node, so no id or title can be markup.

const SVG_TAGS = new Set(["svg", "g", "path", "line", "circle"]);

export function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node[name] = value;
    else if (name === "hue") node.style.setProperty("--hue", hue(value));
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false));
  return node;
}

const hue = (text) => [...text].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 7);

// A live part is left alone while the keyboard is in it.
export function refill(node, ...children) {
  if (!node.contains(document.activeElement)) node.replaceChildren(...children.flat());
}

export const count = (value) => (value == null ? "–" : value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 }));
export const percent = (value) => (value == null ? "–" : `${(100 * value).toFixed(1)}%`);
export const duration = (seconds) => (seconds == null ? "–" : seconds < 1 ? `${count(1000 * seconds)} ms` : `${count(seconds)} s`);
export const score = (value) => String(Number(value.toPrecision(3)));

export function ago(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= size) ?? [];
  return size ? `${Math.floor(seconds / size)} ${unit} ago` : "now";
}

export const tag = (text) => h("span.tag", { hue: text }, text);
export const titleOf = (entry) => entry.attributes?.title ?? entry.title ?? entry.item;
export const itemLink = (entry) => h("a", { href: `#/items/${encodeURIComponent(entry.item)}` }, titleOf(entry));
export const userLink = (user) => h("a", { href: `#/users/${encodeURIComponent(user)}` }, user);
export const note = (text) => h("p.soft", null, text);
export const card = (title, ...children) => h("section.card", null, h("h2", null, title), children);
export const facts = (pairs) => h("dl.facts", null, pairs.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))));

export function table(heads, rows) {
  const head = h("thead", null, h("tr", null, heads.map((text) => h("th", { scope: "col" }, text))));
  return h("div.scroll", null, h("table", null, head, h("tbody", null, rows.map((row) => h("tr", null, row.map((cell) => h("td", null, cell)))))));
}

export function ranking(entries, aside = (entry) => h("small", null, score(entry.score))) {
  return entries.length ? h("ol", null, entries.map((entry) => h("li", null, itemLink(entry), aside(entry)))) : note("Nothing yet.");
}

export function finder(page, label, value = "") {
  const input = h("input", { "aria-label": label, placeholder: label, value, required: "" });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = `#/${page}/${encodeURIComponent(input.value)}`;
  };
  return h("form.row", { onsubmit }, input, h("button", { type: "submit" }, "Look up"));
}

export function because(explanation) {
  const cause = explanation.because[0];
  return cause ? `Because of ${titleOf(cause)}` : `Proposed by ${explanation.sources.join(", ") || "what is trending"}`;
}
