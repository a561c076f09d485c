// A card with the latest figure and its last minutes.

import { h } from "./parts.js";

const SHORTEST_SPAN = 60;
const SPIKE = 5;

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 5, 8, 10].find((step) => step * power >= value);
}

// Each series is {name, of(point)}. A point with no value breaks the line.
export function chart(title, points, series, format, unit) {
  const end = points.at(-1)?.time ?? 0;
  const span = Math.max(end - (points[0]?.time ?? 0), SHORTEST_SPAN);
  const peaks = points.map((point) => Math.max(...series.map((each) => each.of(point) ?? 0))).sort((a, b) => a - b);
  const usual = peaks[Math.floor(0.9 * peaks.length)];
  // One import must not flatten ten minutes of traffic, so a rare spike runs off the top.
  const top = roundUp((usual && peaks.at(-1) > SPIKE * usual ? usual : peaks.at(-1)) || 1);
  const colours = ["first", "second"];
  const lines = series.map((each, place) => {
    const runs = [[]];
    for (const point of points) {
      const value = each.of(point);
      if (value == null) runs.push([]);
      else runs.at(-1).push([100 - (100 * (end - point.time)) / span, 100 - 100 * Math.min(value / top, 1.04)]);
    }
    return h(`g.${colours[place]}`, null, runs.filter((run) => run.length > 1).map((run) => [
      place === 0 && h("path.area", { d: `M${run[0][0]},100L${run.join("L")}V100Z` }),
      h("path.line", { d: `M${run.join("L")}` }),
    ]));
  });
  const latest = series.map((each) => (points.length ? each.of(points.at(-1)) : null));
  const label = `${title}: ${series.map((each, place) => `${each.name} ${format(latest[place])}`).join(", ")}`;
  return h("section.card", null,
    h("h2", null, title),
    h("p.figure", null, format(latest[0]), h("small", null, unit)),
    h("div", null,
      h("small", null, points.length ? format(top) : "Measuring…"),
      h("svg.chart", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
        [0, 50, 100].map((y) => h("line", { x1: 0, x2: 100, y1: y, y2: y })), lines.reverse()),
      h("p.row.apart", null,
        h("small", null, `${Math.round(span / 60)} min`),
        h("span.row", null, series.map((each, place) => h(`small.key.${colours[place]}`, null, place ? `${each.name} ${format(latest[place])}` : each.name))))));
}
