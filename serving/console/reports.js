// Models, experiments and rejects.

import { get } from "./api.js";
import { ago, card, count, duration, h, note, percent, refill, table, tag } from "./parts.js";

const MEASURES = { click_through: "Click-through", conversion: "Conversion" };

function stateOf(run, serving) {
  if (run.error) return "failed";
  if (!run.promoted) return "worse";
  return run.model === serving ? "serving" : run.stored ? "stored" : "deleted";
}

export async function models(page) {
  const { serving, runs } = await get("models");
  const rows = runs.toReversed().map((run) => {
    const scores = run.gate?.["ndcg@10"];
    const report = h("details", null, h("summary", null, "Report"), h("pre", null, JSON.stringify(run, null, 1)));
    return [run.model ?? "–", tag(stateOf(run, serving)), ago(run.time), count(run.events), duration(run.seconds), scores ? `${scores.new} against ${scores.serving}` : run.error ?? "–", report];
  });
  page.show(h("h1", null, "Models"), card(serving ? `Serving ${serving}` : "Serving the fixed blend",
    rows.length ? table(["Version", "State", "Trained", "Events", "Took", "NDCG@10, and its rival's", ""], rows) : note("No model has been trained yet. A run starts at 1,000 events, or with `freshrec train`.")));
}

function rate(figures, top) {
  const at = (value) => `${3 + (94 * value) / top}%`;
  const [low, high] = figures.interval;
  return [percent(figures.rate), " ", h("small", null, `${percent(low)} to ${percent(high)}`),
    h("svg.range", { "aria-hidden": true }, h("line", { x1: at(low), x2: at(high), y1: 6, y2: 6 }), h("circle", { cx: at(figures.rate), cy: 6, r: 4 }))];
}

function experiment([placement, { variants, verdicts }]) {
  const top = (measure) => Math.max(...Object.values(variants).map((each) => each[measure].interval[1])) || 1;
  const rows = Object.entries(variants).map(([name, each]) => [name, count(each.users), count(each.lists), ...Object.keys(MEASURES).map((measure) => rate(each[measure], top(measure)))]);
  const findings = verdicts.map((each) => h("p.first", null, `${each.better} is better than ${each.than} in ${MEASURES[each.measure].toLowerCase()}.`));
  return card(placement, table(["Variant", "Users", "Lists", ...Object.values(MEASURES)], rows), findings.length ? findings : note("No variant can be told from the first yet."));
}

export function experiments(page) {
  const body = h("div.stack");
  page.show(h("h1", null, "Experiments"), note("Bars are 95% intervals, with the user as the unit."), body);
  page.onStatus(async () => {
    const report = Object.entries(await get("experiments"));
    refill(body, report.length ? report.map(experiment) : card("No experiments", note("Give a placement variants in the settings.")));
  });
}

export async function rejects(page) {
  const { held, rejected, groups } = await get("rejects");
  page.show(h("h1", null, "Rejects"),
    note(held ? `${count(held)} bad records are held, of ${count(rejected)} in all. After fixing a mapping, run: freshrec rejects --retry` : "No bad records are held."),
    groups.map((group) => card(group.reason, h("p.row", null, tag(group.source), h("small", null, `${count(group.count)} held`)), group.examples.map((text) => h("pre", null, text)))));
}
