// The list of recent events, each with its snapshot.

import { address, fill, find, make } from "./dom.js";

const THUMB_SHAPE = 96 / 60;
const rows = new Map();
let cameras = [];

export function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function sentence({ type, name, direction, seconds }) {
  if (type === "cross") return `crossed ${name}, ${direction}`;
  if (type === "exit") return `left ${name} after ${duration(seconds ?? 0)}`;
  return type === "enter" ? `entered ${name}` : "appeared";
}

function when(timestamp) {
  const moment = new Date(timestamp);
  const isToday = moment.toDateString() === new Date().toDateString();
  return moment.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
}

// Where an event's object is in its snapshot, as fractions; null if that cannot be known.
function placeOf({ source, box }, image) {
  const { width, height, shape } = cameras.find(({ name }) => name === source) ?? {};
  if (!(Math.abs(image.naturalWidth / image.naturalHeight - shape) < 0.02)) return null;
  const [left, top, right, bottom] = box.map((pixels, i) => pixels / (i % 2 ? height : width));
  return right > 1.01 || bottom > 1.01 ? null : { left, top, width: right - left, height: bottom - top };
}

function setPercentages(element, fractions) {
  for (const [side, fraction] of Object.entries(fractions)) element.style[side] = `${100 * fraction}%`;
}

function zoomIn(image, place) {
  const tallness = (THUMB_SHAPE * image.naturalHeight) / image.naturalWidth;
  const fitting = 0.6 / Math.max(place.width, place.height * tallness);
  const width = Math.max(1, 1 / tallness, Math.min(fitting, 6));
  const height = width * tallness;
  const centred = (start, length, zoom) => Math.min(0, Math.max(1 - zoom, 0.5 - (start + length / 2) * zoom));
  const [left, top] = [centred(place.left, place.width, width), centred(place.top, place.height, height)];
  setPercentages(image, { left, top, width, height });
}

function openSnapshot(event, image) {
  const detail = make("small", {}, `${event.source} · ${when(event.timestamp)}`);
  fill(find("#snapshot h2"), `${event.label} ${sentence(event)} `, detail);
  const place = placeOf(event, image);
  find("#scenery").style.setProperty("--shape", image.naturalWidth / image.naturalHeight || 1.5);
  find("#scenery img").src = image.src;
  find("#subject").hidden = !place;
  setPercentages(find("#subject"), place ?? {});
  find("#snapshot").showModal();
}

function newRow(event) {
  const thumb = make("span", { className: "thumb" });
  const words = make("span", {}, make("b", {}, event.label), ` ${sentence(event)}`, make("small"));
  const button = make("button", { disabled: !event.snapshot }, thumb, words);
  if (event.snapshot) {
    const image = make("img", { loading: "lazy", alt: "", src: address(`events/${event.snapshot}`) });
    image.onload = () => placeOf(event, image) && zoomIn(image, placeOf(event, image));
    image.onerror = () => (image.remove(), (button.disabled = true));
    button.onclick = () => openSnapshot(event, image);
    thumb.append(image);
  }
  return make("li", {}, button);
}

export function showEvents({ events, cameras: current }) {
  cameras = current;
  const list = find("#events");
  for (const [id, row] of rows) {
    if (!events.some((event) => event.id === id)) row.remove(), rows.delete(id);
  }
  events.forEach((event, place) => {
    if (!rows.has(event.id)) {
      rows.set(event.id, newRow(event));
      list.insertBefore(rows.get(event.id), list.children[place] ?? null);
    }
    fill(find("small", rows.get(event.id)), `${event.source} · ${when(event.timestamp)}`);
  });
  find("#no-events").hidden = events.length > 0;
}
