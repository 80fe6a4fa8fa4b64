"use strict";
// Users' text enters the page only as text nodes and attribute values, never as markup.

const byId = (id) => document.getElementById(id);
const job = JSON.parse(byId("data").textContent);
const colours = new Map(job.colours);
const ROWS_AT_ONCE = 40, BEST_SHOTS = 16, SHOTS_IN_ROW = 3, HOUR = 3600e3;

const chosen = new Set();
let chosenHour = null, matches = [];

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (name === "onclick") element.onclick = value;
    else if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const two = (number) => String(number).padStart(2, "0");
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const coloured = (label) => ({ "--colour": colours.get(label) });
const labelled = (label, text = label) => make("span", { class: "label", style: coloured(label), title: label }, text);
const link = (file, time) => ({
  href: file.link && file.link + (time && !file.photo ? `#t=${time}` : ""),
  target: "_blank",
});

function position(seconds) {
  const whole = Math.floor(seconds), minutes = Math.floor(whole / 60);
  const start = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`;
  return `${start}:${two(whole % 60)}`;
}

// Clock times are shown as the camera wrote them, whatever the viewer's own zone.
const clock = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ");
const dayName = new Intl.DateTimeFormat("en-GB", {
  weekday: "short", day: "numeric", month: "short", year: "numeric", timeZone: "UTC",
});

function hoursOf(file, spans) {
  const hours = new Set();
  if (file.taken === null) return hours;
  for (const [start, end] of spans) {
    const first = Math.floor((file.taken + start * 1e3) / HOUR);
    const last = file.photo ? first : Math.floor((file.taken + end * 1e3 - 1) / HOUR);
    for (let hour = first; hour <= Math.min(Math.max(first, last), first + 999); hour++) hours.add(hour);
  }
  return hours;
}

/** What the filters leave of a file. */
function match(file, least) {
  const lanes = [], shots = [];
  let best = 0;
  for (const seen of file.seen) {
    if (chosen.size && !chosen.has(seen.label)) continue;
    const spans = seen.spans.filter((span) => span[2] >= least);
    if (!spans.length) continue;
    const score = Math.max(...spans.map((span) => span[2]));
    best = Math.max(best, score);
    lanes.push({ label: seen.label, spans, score });
    for (const [time, score, picture] of seen.shots) {
      if (score >= least) shots.push({ file, label: seen.label, time, score, picture });
    }
  }
  return { file, lanes, shots, best, hours: hoursOf(file, lanes.flatMap((lane) => lane.spans)) };
}

/** The best shots, with labels taking turns so that a rare one is not crowded out. */
function bestOf(shots, count) {
  const turns = new Map();
  shots.sort((a, b) => b.score - a.score);
  for (const shot of shots) turns.set(shot.label, (shot.turn = (turns.get(shot.label) ?? 0) + 1));
  return shots.sort((a, b) => a.turn - b.turn).slice(0, count);
}

function thumbnail({ file, label, time, score, picture }, withSource) {
  const at = file.photo ? "" : `at ${position(time)}`;
  const taken = file.taken === null ? "" : clock(file.taken + time * 1e3);
  return make("a", { class: "shot", ...link(file, time), title: `${file.source} ${at}\n${taken}`.trim() },
    make("img", { src: `data:image/jpeg;base64,${job.pictures[picture]}`, alt: label }),
    labelled(label, `${label} ${score.toFixed(2)}`),
    make("span", { class: "facts" }, withSource && taken ? `${taken.slice(5, 16)}${at && ", "}${at}` : at,
      withSource && make("span", { class: "path" }, make("bdi", {}, file.source))));
}

function lane(file, { label, spans, score }) {
  const share = (seconds) => `${(100 * seconds) / (file.seconds || 1)}%`;
  const bars = spans.map(([start, end, best]) => {
    const title = `${label}, ${position(start)} to ${position(end)}, best score ${best.toFixed(2)}`;
    const style = { left: share(start), width: share(end - start), opacity: 0.45 + 0.55 * best };
    return make("a", { ...link(file, start), title, style, tabindex: -1 });
  });
  return make("div", { class: "lane" }, labelled(label),
    make("div", { class: "track", style: coloured(label) }, bars),
    make("small", {}, `from ${position(spans[0][0])}, ${score.toFixed(2)}`));
}

function axis(seconds) {
  const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];
  const step = steps.find((step) => seconds / step <= 7) ?? 3600 * Math.ceil(seconds / 3600 / 7);
  const ticks = [];
  for (let time = 0; time < 0.95 * seconds; time += step) {
    ticks.push(make("span", { style: { left: `${(100 * time) / seconds}%` } }, position(time)));
  }
  return make("div", { class: "lane axis" }, make("span", {}), make("div", { class: "ticks" }, ticks));
}

function row({ file, lanes, shots }) {
  const facts = file.status === "pending" ? ["not done yet"] : [];
  if (file.seconds !== undefined) {
    facts.push(file.photo ? "photo" : `${position(Math.max(1, Math.round(file.seconds)))} long`);
    if (file.start) facts.push(clock(file.taken) + file.start.slice(23).replace("+00:00", " UTC"));
    if (!lanes.length) facts.push("nothing found");
  }
  const found = file.photo
    ? lanes.map(({ label, score }) => make("div", {}, labelled(label, `${label} ${score.toFixed(2)}`)))
    : [...lanes.map((each) => lane(file, each)), lanes.length > 0 && axis(file.seconds)];
  const pictures = bestOf(shots, SHOTS_IN_ROW * Math.ceil(lanes.length / 6));
  return make("article", { class: `file ${file.status}` },
    make("div", {},
      make("h3", {}, make("a", link(file, 0), file.source)),
      facts.length > 0 && make("p", { class: "facts" }, facts.join(" · ")),
      file.note && make("p", { class: "note" }, file.note),
      found),
    make("div", { class: "shots" }, pictures.map((shot) => thumbnail(shot, false))));
}

function showCalendar(found) {
  const counts = new Map();
  let most = 1;
  for (const hour of found.flatMap((each) => [...each.hours])) {
    counts.set(hour, (counts.get(hour) ?? 0) + 1);
    most = Math.max(most, counts.get(hour));
  }
  if (!counts.has(chosenHour)) chosenHour = null;
  const hours = [...Array(24).keys()];
  const days = [...new Set([...counts.keys()].map((hour) => Math.floor(hour / 24)))].sort((a, b) => a - b);
  const cell = (hour) => !counts.has(hour) ? make("i", {}) : make("button", {
    type: "button",
    title: `${clock(hour * HOUR).slice(0, 16)}, ${counted(counts.get(hour), "file")}`,
    style: { "--heat": `${30 + (70 * counts.get(hour)) / most}%` },
    "aria-pressed": hour === chosenHour,
    onclick() { chosenHour = hour === chosenHour ? null : hour; show(); },
  });
  byId("when").hidden = !days.length || !spansHours;
  byId("calendar").replaceChildren(
    make("div", { class: "day axis" }, make("span", {}), hours.map((hour) => make("span", {}, two(hour)))),
    ...days.map((day) => make("div", { class: "day" },
      make("span", {}, dayName.format(day * 24 * HOUR)), hours.map((hour) => cell(day * 24 + hour)))));
}

function showMore() {
  const list = byId("files"), shown = list.childElementCount;
  list.append(...matches.slice(shown, shown + ROWS_AT_ONCE).map(row));
  byId("more").hidden = list.childElementCount >= matches.length;
}

function show() {
  const least = Number(byId("score").value), name = byId("name").value.trim().toLowerCase();
  byId("least").value = least.toFixed(2);
  for (const [label, button] of buttons) {
    button.setAttribute("aria-pressed", label === null ? !chosen.size : chosen.has(label));
  }
  matches = job.files
    .filter((file) => file.source.toLowerCase().includes(name))
    .map((file) => match(file, least))
    .filter((each) => each.lanes.length || byId("empty").checked);
  showCalendar(matches);
  if (chosenHour !== null) matches = matches.filter((each) => each.hours.has(chosenHour));
  const rank = { score: (each) => -each.best, time: (each) => each.file.taken ?? 9e15 }[byId("order").value];
  if (rank) matches.sort((a, b) => rank(a) - rank(b));

  const best = bestOf(matches.flatMap((each) => each.shots), BEST_SHOTS);
  byId("highlights").hidden = !best.length;
  byId("best").replaceChildren(...best.map((shot) => thumbnail(shot, true)));
  const during = chosenHour === null ? "" : `, in the hour from ${clock(chosenHour * HOUR).slice(0, 16)}`;
  byId("count").textContent = `${matches.length.toLocaleString("en")} of ${job.files.length.toLocaleString("en")}${during}`;
  byId("files").replaceChildren();
  showMore();
}

/** A click picks one label, and with Ctrl or Shift adds it. The choice is kept in the address. */
function choose(label, event) {
  const was = chosen.has(label), adds = event.ctrlKey || event.metaKey || event.shiftKey;
  const alone = was && chosen.size === 1;
  if (label === null || !adds) chosen.clear();
  if (label !== null && (adds ? !was : !alone)) chosen.add(label);
  else chosen.delete(label);
  location.replace(`#${new URLSearchParams([...chosen].map((each) => ["label", each]))}`);
  show();
}

function showTotals() {
  const videos = job.files.filter((file) => !file.photo), photos = job.files.length - videos.length;
  const seconds = videos.reduce((sum, file) => sum + (file.seconds ?? 0), 0);
  const pending = job.files.filter((file) => file.status === "pending").length;
  byId("title").textContent = job.title;
  document.title = `${job.title} · Tercel report`;
  byId("totals").textContent = [
    videos.length && `${counted(videos.length, "video")}, ${position(seconds)} in all`,
    photos && counted(photos, "photo"),
    `something found in ${counted(job.files.filter((file) => file.seen.length).length, "file")}`,
    pending && `${counted(pending, "file")} not done yet`,
  ].filter(Boolean).join(" · ");

  const failed = job.files.filter((file) => file.status === "failed");
  const warned = job.files.filter((file) => file.status !== "failed" && file.note);
  const problems = byId("problems");
  problems.hidden = !failed.length && !warned.length;
  problems.firstElementChild.textContent = [
    failed.length && `${counted(failed.length, "file")} failed`,
    warned.length && `${counted(warned.length, "file")} with warnings`,
  ].filter(Boolean).join(", ");
  for (const { source, note } of [...failed, ...warned]) {
    problems.lastElementChild.append(make("li", {}, note.includes(source) ? note : `${source}: ${note}`));
  }
}

const filesWith = new Map();
for (const file of job.files) {
  file.taken = file.start ? Date.parse(`${file.start.slice(0, 23)}Z`) : null;
  for (const { label } of file.seen) filesWith.set(label, (filesWith.get(label) ?? 0) + 1);
}
const spansHours = new Set(job.files.flatMap((file) => [...hoursOf(file, [[0, file.seconds]])])).size > 1;
const labels = [...filesWith.keys()].sort((a, b) => filesWith.get(b) - filesWith.get(a) || a.localeCompare(b));
const buttons = new Map([null, ...labels].map((label) => [label, make("button",
  { type: "button", onclick: (event) => choose(label, event) },
  label === null ? "Everything" : [labelled(label), make("small", {}, filesWith.get(label).toLocaleString("en"))],
)]));
for (const label of new URLSearchParams(location.hash.slice(1)).getAll("label")) {
  if (filesWith.has(label)) chosen.add(label);
}
byId("labels").append(...buttons.values());
byId("empty").checked = !labels.length;
byId("filters").oninput = show;
byId("filters").onsubmit = (event) => event.preventDefault();
byId("more").onclick = showMore;
showTotals();
show();
new IntersectionObserver((seen) => seen.at(-1).isIntersecting && showMore(), { rootMargin: "600px" })
  .observe(byId("more"));
