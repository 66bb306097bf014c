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
    const latency = step.latency_ms?.p50 == null || name === "console" ? "" : ` · ${step.latency_ms.p50.toFixed(1)} ms`;
    set(node.lastChild, "textContent", state === "running" ? `${whole(rate)} frames/s${latency}` : state);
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
  const visit = (name) => {
    if (depths.has(name)) return;
    const { after } = steps[name];
    after.forEach(visit);
    const implied = new Set(after.flatMap((parent) => [...ancestors.get(parent)]));
    ancestors.set(name, new Set([...after, ...implied]));
    depths.set(name, Math.max(-1, ...after.map((parent) => depths.get(parent))) + 1);
    edges.push(...after.filter((parent) => !implied.has(parent)).map((parent) => [parent, name]));
  };
  nodes.clear();
  edges = [];
  for (const name of Object.keys(steps)) {
    visit(name);
    const properties = { onclick: () => onSelect(name), disabled: !isStage(name) };
    nodes.set(name, make("button", properties, make("b", {}, name), make("small", {}, "–")));
    (result[depths.get(name)] ??= make("div")).append(nodes.get(name));
  }
  return result;
}

function drawEdges() {
  const origin = element("graph").getBoundingClientRect();
  const curves = edges.map((ends) => {
    const [from, to] = ends.map((name) => nodes.get(name).getBoundingClientRect());
    const [x1, y1] = [from.right - origin.x, from.y + from.height / 2 - origin.y];
    const [x2, y2] = [to.left - origin.x, to.y + to.height / 2 - origin.y];
    return `M${x1} ${y1}H${x2 - 20}C${x2 - 10} ${y1} ${x2 - 14} ${y2} ${x2} ${y2}m-5 -4l5 4l-5 4`;
  });
  element("edges").firstChild.setAttribute("d", curves.join(""));
}

new ResizeObserver(drawEdges).observe(element("graph"));
