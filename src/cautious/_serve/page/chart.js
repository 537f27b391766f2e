// A share over time, with its interval and its target.

import { element, percent } from "./dom.js";

const HEIGHT = 170, LEFT = 42, RIGHT = 10, TOP = 10, BOTTOM = 24;

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(text);
  return made;
}

// Each point has a time, a value and perhaps a low and a high.
export function drawChart(box, points, { title, target = null, top = null }) {
  points = points.filter(({ value }) => value !== null);
  if (!points.length) return box.replaceChildren(element("p", { className: "quiet" }, "Nothing to show yet."));
  const width = box.clientWidth, [start, end] = [points[0].time, points.at(-1).time];
  const most = Math.max(2 * (target ?? 0), points.at(-1).high / 2 || 0, ...points.map(({ value }) => value));
  top ??= [0.02, 0.04, 0.1, 0.2, 0.4].find((own) => own >= most) ?? 1;
  const x = (time) => LEFT + (end > start ? (time - start) / (end - start) : 1) * (width - LEFT - RIGHT);
  const y = (share) => TOP + (1 - Math.min(share / top, 1)) * (HEIGHT - TOP - BOTTOM);
  const path = (key, own = points) => own.map((point) => `${x(point.time)},${y(point[key])}`).join(" ");
  const rule = (share, className) => shape("line", { class: className, x1: LEFT, x2: width - RIGHT, y1: y(share), y2: y(share) });
  const style = end - start > 86400 ? { month: "short", day: "numeric" } : { timeStyle: end - start > 600 ? "short" : "medium" };
  const when = (time) => new Date(1000 * time).toLocaleString([], style);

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
