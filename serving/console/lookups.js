// One user, and one item.

import { get, post } from "./api.js";
import { ago, because, card, count, facts, finder, h, itemLink, note, ranking, table, tag, titleOf, userLink } from "./parts.js";

const SHOWN_EVENTS = 20;
const METHODS = {
  related: "Shared users, corrected for popularity",
  bought: "Bought by the same people",
  next: "What people choose next",
  content: "Alike in their attributes",
  factors: "Close in the learned factors",
  count: "The number of shared users",
  probability: "Its share of the co-occurrences",
};

const attributes = (values) => facts(Object.entries(values).map(([name, value]) => [name, typeof value === "object" ? (Array.isArray(value) ? value.join(", ") : JSON.stringify(value)) : String(value)]));

// Ranking returns every item that it is given, with its attributes.
async function described(items) {
  const list = await post("rank", { items: [...new Set(items)], details: true });
  return new Map(list.items.map((entry) => [entry.item, entry]));
}

export async function users(page, user) {
  const head = [h("h1", null, user ?? "Users"), finder("users", "A user's id", user)];
  page.show(head);
  if (!user) {
    const recent = [...new Set((await get("events", { n: 100 })).map((event) => event.user))].slice(0, 15);
    return page.show(head, card("Lately active", recent.length ? h("ol", null, recent.map((each) => h("li", null, userLink(each)))) : note("Nobody yet.")));
  }
  const profile = await get("users", { user }).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  if (!profile) return page.show(head, card("Nothing is held about this user", note("They would get what is trending.")));
  const events = profile.events.slice(-SHOWN_EVENTS).reverse();
  const [items, list] = await Promise.all([described(events.map((event) => event.item)), get("recommendations", { user, details: true })]);
  const reasons = await Promise.all(list.items.map((entry) => get("explain", { user, item: entry.item })));
  const picks = list.items.map((entry, place) => h("li", null, h("div", null, itemLink(entry), h("small", null, because(reasons[place]))), tag(entry.source)));
  page.show(head,
    h("section.card", null, attributes({ events: count(profile.events.length), items: count(profile.items.length), ...(profile.aliases.length && { aliases: profile.aliases }), ...profile.attributes })),
    h("div.grid", null,
      card("History", table(["Item", "Did", "When"], events.map((event) => [itemLink(items.get(event.item)), tag(event.type), h("small", null, ago(event.time))]))),
      card("Recommendations", picks.length ? h("ol", null, picks) : note("Nothing yet."))));
}

export async function items(page, item) {
  const search = finder("items", "An item's id", item);
  page.show(h("h1", null, "Items"), search);
  if (!item) return page.show(h("h1", null, "Items"), search, card("Trending", ranking((await get("trending", { details: true, n: 15 })).items)));
  const lists = Object.entries(METHODS).map(async ([by, meaning]) => card(by, h("small", null, meaning), ranking((await get("similar", { item, by, n: 8, details: true })).items)));
  const [found, ...cards] = await Promise.all([described([item]), ...lists]);
  const { title, ...rest } = found.get(item).attributes ?? {};
  page.show(h("h1", null, titleOf(found.get(item))), search, Object.keys(rest).length > 0 && h("section.card", null, attributes(rest)), h("div.grid.narrow", null, cards));
}
