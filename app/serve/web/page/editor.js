// Drawing lines and zones on a camera's picture. It only yields text: the service is not changed.

import { fill, find, make, makeSvg } from "./dom.js";
import { Feed } from "./feeds.js";
import { KINDS, asYaml, flawIn, inwards } from "./scene.js";

const SNAP = 10; // pixels from the border
const AREA_ADVICE = "Click or tap each corner, then the first again or Finish.";
const ADVICE = {
  lines: "Drag from one end to the other, or tap both. The arrow shows which way is “in”.",
  zones: AREA_ADVICE,
  ignore: AREA_ADVICE,
  idle: "Add a shape, or drag a corner. An object counts at the bottom centre of its box.",
};

const [dialog, board, svg] = ["#editor", "#board", "#board svg"].map((each) => find(each));
const tools = [...document.querySelectorAll("#tools [data-kind]")];
const feed = new Feed(find("#board img"));
const drawings = new Map(); // by camera, so that closing the editor loses nothing
let cameraName, shapes = [];
let draft = null; // the shape being added
let held = null; // the point being dragged

export function openEditor(camera) {
  cameraName = camera.name;
  if (!drawings.has(cameraName)) {
    const ofKind = (kind) => camera.scene[kind].map((shape) => ({ kind, ...structuredClone(shape) }));
    drawings.set(cameraName, Object.keys(KINDS).flatMap(ofKind));
  }
  shapes = drawings.get(cameraName);
  fill(find("h2", dialog), `Lines and zones of ${cameraName}`);
  fill(find("#usage"), `scene: ${cameraName}.yaml`);
  feed.switchTo(`page/plain/${cameraName}.jpg`);
  followEdited([camera]);
  dialog.showModal();
  start(null);
}

export function followEdited(cameras) {
  const camera = cameras.find(({ name }) => name === cameraName);
  if (!camera?.shape) return;
  feed.fps = camera.online ? camera.fps || 1 : 0;
  board.style.setProperty("--shape", camera.shape);
}

function start(kind) {
  let number = 1;
  while (shapes.some(({ name }) => name === `${KINDS[kind]}${number}`)) number += 1;
  draft = kind ? { kind, name: `${KINDS[kind]}${number}`, points: [] } : null;
  held = null;
  for (const tool of tools) tool.setAttribute("aria-pressed", tool.dataset.kind === kind);
  board.classList.toggle("drawing", !!draft);
  fill(find("#advice"), ADVICE[kind ?? "idle"]);
  find("#shapes").replaceChildren(...shapes.map(shapeRow));
  redraw();
}

const canFinish = () => draft?.points.length >= (draft?.kind === "lines" ? 2 : 3);

function finish() {
  if (canFinish()) shapes.push(draft);
  start(null);
}

function shapeRow(shape) {
  const oninput = ({ target }) => ((shape.name = target.value.trim()), redraw());
  const name = make("input", { value: shape.name, maxLength: 100, ariaLabel: "Name", oninput });
  const swap = make("button", { title: "Swap in and out", onclick: () => (shape.points.reverse(), redraw()) }, "Swap");
  const remove = make("button", { onclick: () => (shapes.splice(shapes.indexOf(shape), 1), start(null)) }, "Delete");
  const kind = make("small", { className: "label" }, KINDS[shape.kind]);
  return make("li", { className: shape.kind }, kind, name, ...(shape.kind === "lines" ? [swap] : []), remove);
}

function inPixels([x, y]) {
  const { width, height } = svg.getBoundingClientRect();
  return [x * width, y * height];
}

function pointAt({ clientX, clientY }) {
  const { left, top, width, height } = svg.getBoundingClientRect();
  const fraction = (at, size) => (at < SNAP ? 0 : at > size - SNAP ? 1 : +(at / size).toFixed(3));
  return [fraction(clientX - left, width), fraction(clientY - top, height)];
}

const apart = (a, b) => Math.hypot(...inPixels([a[0] - b[0], a[1] - b[1]]));
const reach = ({ pointerType }) => (pointerType === "mouse" ? 12 : 22);

function figure({ kind, name, points }) {
  const corners = points.map(inPixels);
  const [x, y] = [0, 1].map((i) => corners.reduce((sum, corner) => sum + corner[i], 0) / corners.length);
  const isOpen = kind === "lines" || points === draft?.points;
  const parts = [makeSvg(isOpen ? "polyline" : "polygon", { class: "outline", points: corners.join(" ") })];
  if (kind === "lines" && corners.length === 2) {
    const [dx, dy] = inwards(...corners);
    const at = (ahead, aside = 0) => [x + ahead * dx - aside * dy, y + ahead * dy + aside * dx];
    const caption = ([x, y], text, more) => makeSvg("text", { x, y, ...more }, text);
    parts.push(
      makeSvg("path", { class: "arrow", d: `M${at(-12)} L${at(30)} M${at(21, 7)} L${at(30)} L${at(21, -7)}` }),
      caption(at(44), "in", { class: "way" }),
      caption(at(-26 - Math.abs(dx) * name.length * 3.5), name),
    );
  } else if (!isOpen) {
    parts.push(makeSvg("text", { x, y }, name));
  }
  const handles = corners.map(([cx, cy]) => makeSvg("circle", { class: "handle", cx, cy, r: 6 }));
  return makeSvg("g", { class: kind }, ...parts, ...handles);
}

function redraw() {
  svg.replaceChildren(...[...shapes, ...(draft?.points.length ? [draft] : [])].map(figure));
  const flaw = flawIn(shapes);
  fill(find("#flaw"), flaw);
  find("#yaml").value = asYaml(shapes);
  find("#finish").hidden = !canFinish() || draft.kind === "lines";
  Object.assign(find("#copy"), { disabled: !!flaw || !shapes.length, textContent: "Copy YAML" });
}

board.onpointerdown = (event) => {
  if (event.button || !event.isPrimary) return;
  board.setPointerCapture(event.pointerId);
  const point = pointAt(event);
  const near = (draft ? draft.points : shapes.flatMap((shape) => shape.points))
    .filter((corner) => apart(corner, point) < reach(event))
    .sort((a, b) => apart(a, point) - apart(b, point));
  if (draft && near[0] === draft.points[0] && canFinish()) return finish();
  held = near[0] ?? null;
  if (draft && !held) draft.points.push((held = point));
  redraw();
};

board.onpointermove = (event) => {
  if (!held || !event.isPrimary) return;
  const point = pointAt(event);
  if (draft?.kind === "lines" && draft.points.length === 1) {
    if (apart(held, point) > reach(event)) draft.points.push((held = point));
  } else {
    held.splice(0, 2, ...point);
  }
  redraw();
};

board.onpointerup = board.onpointercancel = () => {
  held = null;
  if (draft?.kind === "lines" && canFinish()) finish();
};

for (const tool of tools) {
  tool.onclick = () => {
    const kind = draft?.kind === tool.dataset.kind ? null : tool.dataset.kind;
    finish();
    start(kind);
  };
}
find("#finish").onclick = finish;
dialog.oncancel = (event) => draft && (event.preventDefault(), start(null));
new ResizeObserver(redraw).observe(board);

// Browsers offer the clipboard API only on HTTPS and localhost.
find("#copy").onclick = async ({ target }) => {
  const text = find("#yaml");
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(text.value);
  } catch {
    text.focus();
    text.setSelectionRange(0, text.value.length);
    isCopied = document.execCommand("copy");
  }
  target.textContent = isCopied ? "Copied" : "Selected; now copy it";
};
