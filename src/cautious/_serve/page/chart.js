// A share over time, with its interval and its target.

import { element, percent } from "./dom.js";

// The chart's height and its margins, in pixels.
const HEIGHT = 170;
const LEFT = 42;
const RIGHT = 10;
const TOP = 10;
const BOTTOM = 24;
const AXIS_TOPS = [0.02, 0.04, 0.1, 0.2, 0.4]; // each has a round half, for the middle grid line

function timeFormat(seconds) {
  if (seconds > 24 * 3600) return { month: "short", day: "numeric" };
  return { timeStyle: seconds > 600 ? "short" : "medium" };
}

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(text);
  return node;
}

// Each point has a time, a value and perhaps a low and a high.
export function drawChart(box, points, { title, target = null, top = null }) {
  points = points.filter(({ value }) => value !== null);
  if (!points.length) return box.replaceChildren(element("p", { className: "quiet" }, "Nothing to show yet."));
  const width = box.clientWidth;
  const start = points[0].time;
  const end = points.at(-1).time;
  const highest = Math.max(2 * (target ?? 0), points.at(-1).high / 2 || 0, ...points.map(({ value }) => value));
  top ??= AXIS_TOPS.find((share) => share >= highest) ?? 1;
  const x = (time) => LEFT + (end > start ? (time - start) / (end - start) : 1) * (width - LEFT - RIGHT);
  const y = (share) => TOP + (1 - Math.min(share / top, 1)) * (HEIGHT - TOP - BOTTOM);
  const path = (key, along = points) => along.map((point) => `${x(point.time)},${y(point[key])}`).join(" ");
  const rule = (share, className) => shape("line", { class: className, x1: LEFT, x2: width - RIGHT, y1: y(share), y2: y(share) });
  const when = (time) => new Date(1000 * time).toLocaleString([], timeFormat(end - start));

  const chart = shape("svg", { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": `${title}, over time` });
  for (const share of [0, top / 2, top]) {
    chart.append(rule(share, "grid"), shape("text", { x: LEFT - 6, y: y(share) + 4, "text-anchor": "end" }, percent(share)));
  }
  if ("high" in points[0]) {
    chart.append(shape("polygon", { class: "band", points: `${path("high")} ${path("low", [...points].reverse())}` }));
  }
  if (target !== null) {
    chart.append(rule(target, "target"), shape("text", { class: "target", x: width - RIGHT, y: y(target) - 5, "text-anchor": "end" }, "target"));
  }
  chart.append(
    shape("polyline", { class: "value", points: path("value") }),
    shape("circle", { cx: x(end), cy: y(points.at(-1).value), r: 3.5 }),
    shape("text", { x: LEFT, y: HEIGHT - 4 }, end > start ? when(start) : ""),
    shape("text", { x: width - RIGHT, y: HEIGHT - 4, "text-anchor": "end" }, "now"),
  );
  box.replaceChildren(chart);
}
