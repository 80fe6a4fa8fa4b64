// The status line and the cameras' cards, kept up to date from /page/state.

import { address, fill, find, make } from "./dom.js";
import { followEdited, openEditor } from "./editor.js";
import { duration, showEvents } from "./events.js";
import { Feed } from "./feeds.js";

const cards = new Map();
let state, wakeUp;

const counted = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;
const figure = (n, words) => [make("b", {}, n.toLocaleString()), ` ${words}`];
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const light = (good, text) => make("span", { className: good ? "state" : "state down" }, text);

function newCard(name) {
  const root = find("#camera").content.firstElementChild.cloneNode(true);
  const view = find(".view", root);
  root.dataset.name = find("h3", root).textContent = name;
  find("img", root).alt = `Live picture of ${name}`;
  view.onclick = () => {
    view.setAttribute("aria-pressed", view.getAttribute("aria-pressed") !== "true");
    root.scrollIntoView({ block: "nearest" });
  };
  find(".draw", root).onclick = () => openEditor(state.cameras.find((each) => each.name === name));
  find("#cameras").append(root);
  find("#filter").append(make("option", { value: name }, name));
  return { root, feed: new Feed(find("img", root), `cameras/${name}.jpg`) };
}

function showCamera(camera) {
  if (!cards.has(camera.name)) cards.set(camera.name, newCard(camera.name));
  const { root, feed } = cards.get(camera.name);
  feed.fps = camera.online ? camera.fps || 1 : 0;
  if (camera.shape) root.style.setProperty("--shape", camera.shape);
  root.classList.toggle("offline", !camera.online);
  find("h3", root).classList.toggle("down", !camera.online);
  find(".draw", root).disabled = !camera.online;

  const headline = camera.problem || camera.frames ? "Offline" : "Connecting…";
  const notice = [make("b", {}, headline), make("small", {}, camera.problem ?? "")];
  fill(find(".notice", root), ...(camera.online ? [] : notice));
  const facts = camera.online ? [`${camera.fps.toFixed(1)} fps`] : [];
  if (camera.dropped) facts.push(`${camera.dropped.toLocaleString()} dropped`);
  if (camera.reconnects) facts.push(counted(camera.reconnects, "reconnect"));
  fill(find(".facts", root), facts.map((fact) => fact.replace(" ", "\u00a0")).join(" · "));

  const chips = Object.entries(camera.counts.objects).map(([label, n]) => {
    const chip = make("span", { className: "label" }, ...figure(n, label));
    chip.style.setProperty("--colour", camera.colours[label]);
    return chip;
  });
  const nothing = make("small", {}, camera.online ? "Nothing in view" : "No picture");
  fill(find(".present", root), ...(chips.length ? chips : [nothing]));
  fill(find(".totals", root), ...totalRows(camera));
}

function totalRows({ scene, counts }) {
  const row = (name, note, byLabel, empty, describe) => {
    const entries = Object.entries(byLabel ?? {}).map(([label, t]) => [`${label}: `, ...describe(t)]);
    const lines = (entries.length ? entries : [describe(empty)]).map((e) => make("span", {}, ...e));
    return make("tr", {}, make("th", {}, name, make("small", {}, note)), make("td", {}, ...lines));
  };
  const crossings = (t) => [...figure(t.in, "in · "), ...figure(t.out, "out")];
  const visits = (t) => [
    ...figure(t.visits, t.visits === 1 ? "visit" : "visits"),
    t.seconds ? ` · ${duration(t.seconds)}` : "",
  ];
  return [
    ...scene.lines.map(({ name }) =>
      row(name, "line", counts.totals.lines[name], { in: 0, out: 0 }, crossings)),
    ...scene.zones.map(({ name }) => {
      const inside = sum(Object.values(counts.zones[name] ?? {}));
      const note = inside ? `${inside} inside now` : "zone";
      return row(name, note, counts.totals.zones[name], { visits: 0 }, visits);
    }),
  ];
}

function showStatus({ cameras, mqtt, disk }) {
  const online = cameras.filter((camera) => camera.online).length;
  const parts = [light(online === cameras.length, `${online} of ${counted(cameras.length, "camera")} online`)];
  if (mqtt) {
    const text = mqtt.connected ? "MQTT connected" : `MQTT down, ${counted(mqtt.waiting, "event")} waiting`;
    parts.push(light(mqtt.connected, text));
  }
  const megabytes = (mb) => mb.toLocaleString([], { maximumFractionDigits: mb < 10 ? 1 : 0 });
  parts.push(make("span", {}, `Events take ${megabytes(disk.used_mb)} of ${megabytes(disk.max_mb)} MB`));
  fill(find("#status"), ...parts);
}

function showProblems(problems) {
  fill(find("#problems"), ...problems.map((problem) => make("li", {}, problem)));
}

async function update() {
  let fresh = null;
  try {
    const url = address(`page/state?camera=${find("#filter").value}`);
    const reply = await fetch(url, { signal: AbortSignal.timeout(10000) });
    if (reply.ok) fresh = await reply.json();
  } catch {
    // The same as a refusal, and shown below.
  }
  document.body.classList.toggle("lost", !fresh);
  if (!fresh) return showProblems(["Tercel does not answer, so this page is out of date. Trying again…"]);
  const names = ({ cameras }) => cameras.map((camera) => camera.name).join();
  if (state && names(state) !== names(fresh)) return location.reload(); // it has a new config
  state = fresh;
  showStatus(state);
  showProblems(state.problems);
  state.cameras.forEach(showCamera);
  followEdited(state.cameras);
  showEvents(state);
  find("#filter").hidden = state.cameras.length < 2;
}

find("#filter").onchange = document.onvisibilitychange = () => wakeUp?.();
// A click on the backdrop. Returning false from an `onclick` would cancel the Close button's too.
find("#snapshot").addEventListener("click", ({ target, currentTarget }) => {
  if (target === currentTarget) target.close();
});
for (;;) {
  if (!document.hidden) await update();
  await new Promise((resolve) => setTimeout((wakeUp = resolve), 1000));
}
