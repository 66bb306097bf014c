// The words around the picture. Everything is set as text, never as markup.

const FLAGS = { SATURATED: "saturated", NO_SIGNAL: "without signal", NOT_FINITE: "with invalid samples" };
const element = (id) => document.getElementById(id);
const whole = (number) => (number === undefined ? "–" : Math.round(number).toLocaleString("en"));

function write(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

export function showStatus({ picture, status, connected }, ageMs, stale) {
  write("origin", picture?.origin ?? "WAITING");
  element("origin").dataset.origin = stale ? "" : picture.origin;
  write("source", picture?.source ?? "");
  write("frame", whole(picture?.seq));
  write("rate", connected ? whole(status.lines_per_s) : "–");
  write("age", !picture ? "–" : ageMs < 1000 ? `${whole(ageMs)} ms` : `${(ageMs / 1000).toFixed(1)} s`);
  write("skipped", whole(status.skipped));
  write("lost", whole(status.lost));
  write("notes", (picture?.layers.overlay?.notes ?? []).join(" · "));

  const failed = status.recording === "failed";
  element("recording").hidden = !(failed || (status.recording && connected && !status.ended));
  element("recording").classList.toggle("failed", failed);
  const left = status.disk_minutes_left === undefined ? "" : `, ${whole(status.disk_minutes_left)} min of disk left`;
  write("recording", failed ? "RECORDING FAILED" : `● REC${left}`);

  element("cover").hidden = !stale;
  write("verdict", picture ? "STALE" : "NO PICTURE");
  write("reason", reasonFor(status, connected));

  const flagged = Object.entries(picture?.flagged ?? {}).filter(([, lines]) => lines);
  const alarms = [
    ...(status.alarms ?? []),
    ...(picture?.recorded_alarms ?? []).map((text) => `At the time: ${text}`),
    ...flagged.map(([flag, lines]) => `${lines} lines ${FLAGS[flag]}`),
  ];
  if (element("alarms").textContent !== alarms.join("")) {
    const items = alarms.map((textContent) => Object.assign(document.createElement("li"), { textContent }));
    element("alarms").replaceChildren(...items);
  }
}

function reasonFor(status, connected) {
  if (!connected) return "No connection. Is liveoct running, and is this the whole address that it printed?";
  if (status.ended) return "The source has ended.";
  return status.stuck ? "The scanner repeats one frame." : "No current frame has come.";
}
