
// What the drawings on canvases share: colours, text and the tooltip.

const PALETTE = ["#8fb4ea", "#f2b577", "#93cf9f", "#e9a0a6", "#b9a6e3", "#7fcbd1", "#e3cd72",
  "#d9a6d0", "#b5cc7e", "#c9b29b", "#a3bdd0", "#f0a98c"];
const ON_COLOUR = "#141a23";  // text on a coloured box, in either theme
const LEAST_MATCH_WIDTH = 3, LEAST_TEXT_WIDTH = 28;
const SQUEEZE = 1.15;  // a text that is this much too wide is condensed, and not cut
const QUALIFIER = /^(void )?(([\w./]+(\(\d+\))?|\(anonymous namespace\))(::|: ))+/;
const tip = document.getElementById("tip");
const theme = {};

function readTheme() {
  const style = getComputedStyle(document.documentElement);
  for (const name of ["ink", "soft", "line", "band", "card", "faded", "blue", "green", "match", "alert"]) {
    theme[name] = style.getPropertyValue(`--${name}`).trim();
  }
}

function colourOf(name) {
  let hash = 7;
  for (const char of name) hash = (Math.imul(hash, 31) + char.codePointAt(0)) >>> 0;
  return PALETTE[(hash % 1009) % PALETTE.length];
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

// A text that is too long loses its middle, since names that begin alike mostly differ at the end.
// Where only a few letters fit, two scraps would be unreadable, so it keeps its start.
function writeWithin(pen, text, x, y, room, colour = theme.ink) {
  if (room < LEAST_TEXT_WIDTH) return;
  const width = pen.measureText(text).width;
  if (width > SQUEEZE * room) {
    const kept = Math.floor((text.length * (room - 12)) / width), tail = kept < 10 ? 0 : kept >> 1;
    if (kept < 3) return;
    text = `${text.slice(0, kept - tail)}…${text.slice(text.length - tail)}`;
  }
  pen.fillStyle = colour;
  pen.fillText(text, x, y, room);
}

// A span's name first loses its namespace or its file, which its neighbours tend to share.
function writeName(pen, name, x, y, room, colour) {
  if (room < LEAST_TEXT_WIDTH) return;
  const text = pen.measureText(name).width > SQUEEZE * room ? name.replace(QUALIFIER, "…") : name;
  writeWithin(pen, text, x, y, room, colour);
}

function outline(pen, x, y, width, height, colour) {
  pen.lineWidth = 2;
  pen.strokeStyle = colour;
  pen.strokeRect(x, y, width, height);
}

// Returns a function that draws before the next frame, once however often it is called.
function oncePerFrame(draw) {
  let frame;
  return () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  };
}

// `describe` is given the pointer's place, and returns lines of text or nothing.
function explainOnHover(canvas, describe) {
  canvas.addEventListener("pointermove", (event) => {
    const lines = event.buttons ? null : describe(event.offsetX, event.offsetY);
    tip.hidden = !lines;
    if (!lines) return;
    tip.textContent = lines.join("\n");
    tip.style.left = "0";
    tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20), 0)}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  });
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
}

// Scrolls a box as little as it takes to show what lies from `top` to `bottom` of its content.
function scrollToShow(scroller, top, bottom) {
  scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, bottom - scroller.clientHeight), top);
}
