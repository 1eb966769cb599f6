
// A horizontal axis that zooms and pans, by mouse, wheel, touch and keyboard.

const DRAG_SLACK = 3, PAN_SHARE = 0.2, ZOOM_FACTOR = 2, WHEEL_LINE = 16;

class Axis {
  constructor(whole, onMove) {
    this.whole = whole;
    this.onMove = onMove;
    [this.from, this.to] = whole;
  }

  // The pixels that the axis covers. A hidden frame has no width, but an axis must have some.
  span(left, right) {
    this.left = left;
    this.right = Math.max(right, left + 1);
  }

  get length() { return this.to - this.from; }
  get isWhole() { return this.length >= this.whole[1] - this.whole[0]; }
  x(time) { return this.left + ((time - this.from) * (this.right - this.left)) / this.length; }
  time(x) { return this.from + ((x - this.left) * this.length) / (this.right - this.left); }
  clampedX(time) { return Math.min(Math.max(this.x(time), this.left), this.right); }

  // Moves the axis without counting that as the reader's choice.
  place(from, to) {
    const [first, last] = this.whole;
    const length = Math.min(Math.max(to - from, 10), last - first);
    this.from = length === last - first ? first : Math.min(Math.max(from, first), last - length);
    this.to = this.from + length;
  }

  show(from, to) {
    this.place(from, to);
    this.onMove();
  }

  zoom(factor, about = (this.from + this.to) / 2) {
    this.show(about - (about - this.from) * factor, about + (this.to - about) * factor);
  }

  pan(time) { this.show(this.from + time, this.to + time); }
  panPixels(pixels) { this.pan((pixels * this.length) / (this.right - this.left)); }

  // Pans to a stretch that is out of sight.
  bringIntoView(start, end) {
    if (end <= this.from || start >= this.to) {
      this.pan(start + Math.min(end - start, this.length) / 2 - (this.from + this.to) / 2);
    }
  }

  // `focus` returns the time to zoom about, if something in view is selected.
  keys(focus) {
    const zoomIn = () => this.zoom(1 / ZOOM_FACTOR, focus()), zoomOut = () => this.zoom(ZOOM_FACTOR, focus());
    const left = () => this.pan(-PAN_SHARE * this.length), right = () => this.pan(PAN_SHARE * this.length);
    const fit = () => this.show(...this.whole);
    return {
      ArrowLeft: left, a: left, ArrowRight: right, d: right,
      "+": zoomIn, "=": zoomIn, w: zoomIn, "-": zoomOut, s: zoomOut, 0: fit, Home: fit,
    };
  }

  // The middle of the part of a stretch that is in view, or undefined.
  middleOf(start, end) {
    const from = Math.max(start, this.from), to = Math.min(end, this.to);
    return from <= to ? (from + to) / 2 : undefined;
  }
}

function listenToKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const action = (event.shiftKey && actions[`Shift+${event.key}`]) || actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}

function listenToWheel(element, axis) {
  element.addEventListener("wheel", (event) => {
    const scale = event.deltaMode ? WHEEL_LINE : 1;
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) {
      axis.zoom(Math.exp((scale * event.deltaY) / 300), axis.time(Math.max(event.offsetX, axis.left)));
    } else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) {
      axis.panPixels(scale * sideways);
    } else {
      return;
    }
    event.preventDefault();
  }, { passive: false });
}

// One pointer pans and two pinch. `onTap` is given the place of a click that was no drag.
function listenToDrags(canvas, axis, onTap = () => {}) {
  const pointers = new Map();
  let hasMoved = false;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    hasMoved = pointers.size > 0;
    pointers.set(event.pointerId, event.offsetX);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const was = pointers.get(event.pointerId), x = event.offsetX;
    if (was === undefined || !(hasMoved ||= Math.abs(x - was) > DRAG_SLACK)) return;
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    pointers.set(event.pointerId, x);
    const apart = (at) => Math.max(Math.abs(at - other), 20);
    if (other === undefined) axis.panPixels(was - x);
    else axis.zoom(apart(was) / apart(x), axis.time(other));
  });
  for (const type of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(type, (event) => pointers.delete(event.pointerId));
  }
  canvas.addEventListener("click", (event) => hasMoved || onTap(event.offsetX, event.offsetY));
}
