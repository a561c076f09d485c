// The demo's shop: click as a new shopper, and watch the published list follow.

import { get, post } from "./api.js";
import { because, duration, h, itemLink, note, tag, titleOf, userLink } from "./parts.js";

const PATIENCE_MS = 3000;
const newShopper = () => ({ id: `you-${Math.random().toString(36).slice(2, 8)}`, viewed: new Set() });
let shopper = newShopper();

const picksOf = async (user) => (await get("recommendations", { user, n: 8, details: true })).items;

// Lists also move with other people's events, so it waits for a change that only this one can cause:
// the item is among the shopper's own.
async function view(user, item) {
  const began = performance.now();
  await post("events", { user, item, type: "view" });
  while (performance.now() - began < PATIENCE_MS) {
    const { items } = await get("candidates", { user, repeats: true, n: 150 }).catch(() => ({ items: [] }));
    if (items.some((entry) => entry.item === item && entry.sources.includes("again"))) return (performance.now() - began) / 1000;
  }
  return null;
}

export async function shop(page) {
  const products = (await get("trending", { n: 1000, details: true })).items.filter((entry) => entry.attributes.categories);
  products.sort((a, b) => titleOf(a).split(" ").slice(1).join(" ").localeCompare(titleOf(b).split(" ").slice(1).join(" ")));
  const departments = [...new Set(products.map((entry) => entry.attributes.categories[0]))].sort();
  const [shelf, list, who, delay] = [h("div.shelf"), h("ol"), h("p.soft"), h("p.figure", { role: "status" })];
  let [shown, turn] = [new Set(), 0];

  async function showPicks(seconds) {
    const [mine, picks] = [++turn, await picksOf(shopper.id)];
    if (mine !== turn) return;
    if (seconds !== undefined) delay.replaceChildren(seconds ? duration(seconds) : "Over 3 s", h("small", null, "from your click to your new list"));
    who.replaceChildren("You are ", userLink(shopper.id), shopper.viewed.size ? `, and have viewed ${shopper.viewed.size}.` : ", a stranger, so you get what is trending.");
    const reasons = picks.map(() => h("small", null, "\u00a0"));
    list.replaceChildren(...picks.map((entry, place) => h(shown.has(entry.item) ? "li" : "li.arrived", null, h("div", null, itemLink(entry), reasons[place]), tag(entry.source))));
    shown = new Set(picks.map((entry) => entry.item));
    for (const [place, entry] of picks.entries()) reasons[place].textContent = because(await get("explain", { user: shopper.id, item: entry.item }));
  }

  const choose = (entry) => page.guarded(async () => {
    const isNew = !shopper.viewed.has(entry.item);
    shopper.viewed.add(entry.item);
    const seconds = await view(shopper.id, entry.item);
    await showPicks(isNew ? seconds : undefined);
  });

  function open(department) {
    for (const button of tabs) button.setAttribute("aria-pressed", button.textContent === department);
    shelf.replaceChildren(...products.filter((entry) => entry.attributes.categories[0] === department).map((entry) =>
      h("button.product", { hue: titleOf(entry).split(" ").slice(1).join(" "), onclick: choose(entry) }, titleOf(entry), h("small", null, `$${entry.attributes.price}`))));
  }

  const startAgain = page.guarded(() => {
    shopper = newShopper();
    delay.replaceChildren();
    return showPicks();
  });
  const tabs = departments.map((name) => h("button", { onclick: () => open(name) }, name));
  page.show(h("h1", null, "Try it as a shopper"), note("Click any product. The shop and its other shoppers are simulated; your clicks and the delay are real."),
    h("div.shop", null,
      h("div.stack", null, h("div.row", { role: "group", "aria-label": "Departments" }, tabs), shelf),
      h("section.card.picks", null, h("div.row.apart", null, h("h2", null, "Recommended for you"), h("button", { onclick: startAgain }, "Start again")), who, delay, list)));
  open(departments.includes("outdoors") ? "outdoors" : departments[0]);
  await showPicks();
}
