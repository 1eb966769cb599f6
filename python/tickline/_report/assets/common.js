"use strict";
// What the drawings share. Users' text only ever goes to textContent or to a canvas.

const INK = "#1c2430", SOFT = "#5d6878", LINE = "#dfe3ea", BLUE = "#2f66c4", FADED = "#e8eaef";
const PALETTE = ["#8fb4ea", "#f2b577", "#93cf9f", "#e9a0a6", "#b9a6e3", "#7fcbd1", "#e3cd72",
  "#d9a6d0", "#b5cc7e", "#c9b29b", "#a3bdd0", "#f0a98c"];
const UNITS = { s: 1e9, ms: 1e6, us: 1e3 };
const searchBox = document.getElementById("search");
const tip = document.getElementById("tip");

function unitFor(ns) {
  return Object.keys(UNITS).find((unit) => ns >= UNITS[unit]) ?? "us";
}

function formatTime(ns, unit = unitFor(ns), digits = 3) {
  return (ns / UNITS[unit]).toFixed(digits) + unit;
}

function colourOf(name) {
  let hash = 7;
  for (const char of name) hash = (Math.imul(hash, 31) + char.codePointAt(0)) >>> 0;
  return PALETTE[(hash % 1009) % PALETTE.length];
}

// The table's ProfilerStep* stands for the timeline's numbered steps.
function isSought(name, query = searchBox.value) {
  return name.toLowerCase().includes(query.toLowerCase().replace(/^(profilerstep)\*$/, "$1"));
}

function coloursOf(names) {
  return names.map((name) => (isSought(name) ? colourOf(name) : FADED));
}

// Clears the canvas, and returns a context that is sharp on this screen.
function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

function writeWithin(pen, text, x, y, room, colour = INK) {
  if (room < 22) return;
  const width = pen.measureText(text).width;
  if (width > room) text = text.slice(0, Math.max((text.length * (room - 14)) / width, 1)) + "…";
  pen.fillStyle = colour;
  pen.fillText(text, x, y, room);
}

// `describe` is given the pointer's place, and returns lines of text or nothing.
function explainOnHover(canvas, describe) {
  canvas.addEventListener("pointermove", (event) => {
    const lines = event.buttons ? null : describe(event.offsetX, event.offsetY);
    tip.hidden = !lines;
    if (!lines) return;
    tip.textContent = lines.join("\n");
    tip.style.left = "0";
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  });
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
}

function onSwitch(group, choose) {
  const buttons = [...(group?.children ?? [])];
  buttons.forEach((button, index) => button.addEventListener("click", () => {
    for (const other of buttons) other.setAttribute("aria-pressed", other === button);
    choose(index, button.textContent);
  }));
}

function redrawOnChange(element, draw) {
  const ifShown = () => element.clientWidth && draw();
  addEventListener("resize", ifShown);
  searchBox.addEventListener("input", ifShown);
  draw();
}

// The index of the last value that is at most `limit`, or -1.
function lastUpTo(values, limit) {
  let low = 0, high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}
