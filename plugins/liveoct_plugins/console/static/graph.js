// The pipeline as a graph, with each step's state, rate and latency.

import { element, fill, make, press, set, whole } from "./dom.js";

const nodes = new Map();
let [edges, before] = [[], null];

export function showGraph(status, selected, onSelect) {
  const steps = { source: { after: [], state: status.ended ? "ended" : "running" }, ...status.stages, ...status.sinks };
  const shape = Object.entries(steps).map(([name, { after }]) => [name, after]);
  if (fill(element("nodes"), shape, () => columns(steps, (name) => name in status.stages, onSelect))) drawEdges();

  const counts = Object.entries(steps).map(([name, step]) => [name, step.processed ?? status.acquired]);
  const now = { at: performance.now(), counts: new Map(counts) };
  for (const [name, step] of Object.entries(steps)) {
    const node = nodes.get(name);
    const rate = before?.counts.has(name) ? (1000 * (now.counts.get(name) - before.counts.get(name))) / (now.at - before.at) : null;
    const state = step.state === "running" && status.failing.includes(name) ? "failing" : step.state;
    // The console rests after each frame, and its own figure is the age in the status bar.
    const latency = name === "console" ? "" : latencyOf(step);
    set(node.lastChild, "textContent", state === "running" ? `${whole(rate)}/s${latency}` : state);
    node.classList.toggle("trouble", !["running", "ended"].includes(state));
    press(node, name === selected);
    if (step.latency_ms) node.title = detailsOf(step);
  }
  before = now;
}

const detailsOf = ({ run_in: place, processed, skipped, failed, cost_ms: cost, latency_ms: { p50, p99 } }) =>
  `In: ${place}\nProcessed ${processed}, skipped ${skipped}, failed ${failed}\n` +
  `Cost ${cost ?? "–"} ms a frame\nFrom acquisition: median ${p50 ?? "–"} ms, p99 ${p99 ?? "–"} ms`;

// Steps come after those that they read from. An edge that a longer path implies is left out.
function columns(steps, isStage, onSelect) {
  const [ancestors, depths, result] = [new Map(), new Map(), []];
  const place = (item, depth) => (result[depth] ??= make("div")).appendChild(item);
  const visit = (name) => {
    if (depths.has(name)) return;
    const { after } = steps[name];
    after.forEach(visit);
    const implied = new Set(after.flatMap((parent) => [...ancestors.get(parent)]));
    const depth = Math.max(-1, ...after.map((parent) => depths.get(parent))) + 1;
    const properties = { onclick: () => onSelect(name), disabled: !isStage(name) };
    const node = place(make("button", properties, make("b", {}, name), make("small", {}, "–")), depth);
    ancestors.set(name, new Set([...after, ...implied]));
    depths.set(name, depth);
    nodes.set(name, node);
    for (const parent of after.filter((parent) => !implied.has(parent))) {
      // A lane in each column on the way keeps it from passing behind another step.
      const lanes = Array.from({ length: depth - depths.get(parent) - 1 }, (_, n) => place(make("span"), depths.get(parent) + n + 1));
      edges.push([nodes.get(parent), ...lanes, node]);
    }
  };
  nodes.clear();
  edges = [];
  Object.keys(steps).forEach(visit);
  return result;
}

function drawEdges() {
  const origin = element("graph").getBoundingClientRect();
  const paths = edges.map((items) => {
    const boxes = items.map((item) => item.getBoundingClientRect());
    const stops = boxes.map(({ left, right, y, height }) => [left - origin.x, right - origin.x, y + height / 2 - origin.y]);
    const hops = stops.slice(1).map(([x2, , y2], index) => {
      const [, x1, y1] = stops[index];
      return `${index ? "L" : "M"}${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${x1} ${y2} ${x2} ${y2}`;
    });
    return `${hops.join("")}m-5 -4l5 4l-5 4`;
  });
  element("edges").firstChild.setAttribute("d", paths.join(""));
}

new ResizeObserver(drawEdges).observe(element("graph"));

function latencyOf(step) {
  const ms = step.latency_ms?.p50;
  if (ms == null) return "";
  return ` · ${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}
