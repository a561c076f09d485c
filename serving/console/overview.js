import { get } from "./api.js";
import { chart } from "./chart.js";
import { ago, card, count, duration, facts, h, itemLink, note, percent, ranking, refill, table, tag, userLink } from "./parts.js";

function firstSteps() {
  const event = '{"user": "ann", "item": "tea", "type": "view"}';
  return card("No events yet. Send the first:",
    h("pre", null, `curl ${location.origin}/v1/events -d '${event}'`),
    note("Or produce the same JSON to the Kafka topic freshrec.events, or load a file:"),
    h("pre", null, `freshrec import events.csv --url ${location.origin}`));
}

function troubles(status) {
  const unknown = Object.keys(status.unknown_types);
  const texts = [status.problem, status.model_error, unknown.length && `These event types have no weight: ${unknown.join(", ")}`].filter(Boolean);
  return texts.length ? card("Needs attention", texts.map((text) => h("p.warn", null, text))) : [];
}

function charts(points) {
  const quantiles = (key) => [{ name: "median", of: (point) => point[key]?.[0] }, { name: "p99", of: (point) => point[key]?.[1] }];
  return [
    chart("Traffic", points, [{ name: "events", of: (point) => point.events }, { name: "lookups", of: (point) => point.lookups }], count, "events a second"),
    chart("Freshness", points, quantiles("freshness"), duration, "from event to list"),
    chart("Lookup latency", points, quantiles("latency"), duration, "in this process"),
    chart("Live quality", points, [{ name: "hit rate", of: (point) => point.hit_rate }, { name: "best-sellers", of: (point) => point.best_sellers }], percent, "chosen from the top 10"),
  ];
}

function totals(status, latest) {
  return facts([
    ["Events", count(status.events)],
    ["Users", count(status.users)],
    ["Items", count(status.items)],
    ["Catalogue shown", percent(latest?.coverage)],
    ["Waiting in Kafka", count(status.source_lag)],
    ["Workers", count(status.workers)],
    ["Model", status.model ? `trained ${ago(status.training?.time)}` : "fixed blend"],
    ["Rejected", h("a", { href: "#/rejects" }, count(status.rejected))],
  ]);
}

export function overview(page) {
  const [top, graphs, figures, events, trending] = ["div.stack", "div.grid.charts", "section.card", "div", "div"].map((spec) => h(spec));
  page.show(h("h1", null, "Overview"), top, graphs, figures, h("div.grid", null, card("Latest events", events), card("Trending", trending)));
  page.onStatus(async (status, points) => {
    refill(top, status.events ? [] : firstSteps(), troubles(status));
    refill(graphs, charts(points));
    refill(figures, totals(status, points.at(-1)));
    const failed = (error) => note(error.message);
    const rows = (latest) => latest.map((event) => [userLink(event.user), tag(event.type), itemLink(event), h("small", null, ago(event.time))]);
    refill(trending, await get("trending", { details: true, n: 11 }).then((list) => ranking(list.items), failed));
    refill(events, await get("events", { n: 8 }).then((latest) => table(["User", "Did", "Item", "When"], rows(latest)), failed));
  });
}
