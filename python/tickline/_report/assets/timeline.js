
// The timeline: a ruler, lanes of boxes and curves, on one axis. On canvases, because Plotly
// makes an element of each box and cannot pan a hundred thousand.

const GUTTER = 190, ROW = 15, HEADING = 20, CURVE = 44, RULER = 24, LANES_HEIGHT = 520;
const LANE_ORDER = ["thread", "stream", "copy", "instant"];

class Timeline {
  constructor(section, { timeline, depths, counters }) {
    this.boxes = timeline;
    [this.ruler, this.canvas, this.curveCanvas] = section.querySelectorAll("canvas");
    this.scroller = section.querySelector(".lanes");
    this.curves = [
      ...depths.map((curve) => ({ ...curve, what: "queue depth", colour: BLUE })),
      ...counters.map((curve) => ({ ...curve, what: "counter", colour: "#3d8f5b" })),
    ];
    this.whole = [timeline.window[0], Math.max(timeline.window[1], timeline.window[0] + 10)];
    [this.from, this.to] = this.whole;
    this.buildLanes();
    this.layOut();
    this.listen(section);
    redrawOnChange(section, () => this.draw());
  }

  buildLanes() {
    const { lanes, lane, depth, startStep } = this.boxes;
    for (const each of lanes) each.rows = [];
    let time = 0;
    startStep.forEach((step, box) => {
      const row = (lanes[lane[box]].rows[depth[box]] ??= { boxes: [], starts: [] });
      row.boxes.push(box);
      row.starts.push((time += step));
    });
    const groups = [...new Set(lanes.map((each) => each.group))];
    const kind = (each) => LANE_ORDER.indexOf(each.kind);
    this.lanes = [...lanes].sort((a, b) =>
      kind(a) - kind(b) || groups.indexOf(a.group) - groups.indexOf(b.group));
  }

  // Deep lanes start folded, as far as it takes to bring the streams and copies into sight.
  layOut() {
    this.foldedRows ??= [64, 12, 8, 6, 4, 3].find((rows) => this.place(rows) <= LANES_HEIGHT) ?? 3;
    this.height = this.place(this.foldedRows);
    this.canvas.parentElement.style.height = `${this.height}px`;
  }

  place(foldedRows) {
    let y = 0, group = null;
    for (const lane of this.lanes) {
      lane.leads = lane.group !== group;
      group = lane.group;
      lane.top = y + (lane.leads ? HEADING : 0);
      lane.shown = lane.open ? lane.rows.length : Math.min(lane.rows.length, foldedRows);
      y = lane.bottom = lane.top + lane.shown * ROW + 5;
    }
    return y;
  }

  // The lanes may lose some width to a scroll bar, and the other canvases follow them.
  measure() { this.right = this.canvas.clientWidth - 8; }
  x(time) { return GUTTER + ((time - this.from) * (this.right - GUTTER)) / (this.to - this.from); }
  time(x) { return this.from + ((x - GUTTER) * (this.to - this.from)) / (this.right - GUTTER); }

  show(from, to) {
    const [first, last] = this.whole;
    const length = Math.min(Math.max(to - from, 10), last - first);
    this.from = length === last - first ? first : Math.min(Math.max(from, first), last - length);
    this.to = this.from + length;
    this.drawSoon();
  }

  zoom(factor, about = (this.from + this.to) / 2) {
    this.show(about - (about - this.from) * factor, about + (this.to - about) * factor);
  }

  drawSoon() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.measure();
    this.drawRuler();
    this.drawLanes();
    const pen = prepare(this.curveCanvas, this.curves.length * CURVE);
    this.curves.forEach((curve, index) => this.drawCurve(pen, curve, index * CURVE));
  }

  drawRuler() {
    const pen = prepare(this.ruler, RULER), unit = unitFor(this.to);
    const rough = Math.max((110 * (this.to - this.from)) / (this.right - GUTTER), 1);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((times) => times * power >= rough);
    const digits = Math.max(0, Math.ceil(Math.log10(UNITS[unit] / step) - 1e-9));
    for (let tick = Math.ceil(this.from / step); tick * step <= this.to; tick++) {
      const x = Math.round(this.x(tick * step)), text = formatTime(tick * step, unit, digits);
      pen.fillStyle = SOFT;
      pen.fillRect(x, RULER - 14, 1, 14);
      if (x + 4 + pen.measureText(text).width < this.right + 8) pen.fillText(text, x + 4, 13);
    }
    pen.fillText(`${formatTime(this.to - this.from)} in view`, 10, 13);
    this.ruler.ariaLabel = `From ${formatTime(this.from)} to ${formatTime(this.to)}`;
    if (!this.selection) return;
    pen.fillStyle = `${BLUE}44`;
    pen.fillRect(this.selection[0], 0, this.selection[1] - this.selection[0], RULER);
  }

  drawLanes() {
    const height = Math.min(this.height, LANES_HEIGHT), top = this.scroller.scrollTop;
    const pen = prepare(this.canvas, height), colours = coloursOf(this.boxes.names);
    pen.translate(0, -top);
    for (const lane of this.lanes) {
      if (lane.bottom < top || lane.top - HEADING > top + height) continue;
      this.drawLabel(pen, lane);
      for (let depth = 0; depth < lane.shown; depth++) {
        this.drawRow(pen, lane.rows[depth], lane.top + 3 + depth * ROW, colours);
      }
    }
  }

  drawLabel(pen, lane) {
    pen.fillStyle = "#eef1f6";
    pen.fillRect(0, lane.top, this.right + 8, lane.leads ? -HEADING : 1);
    if (lane.leads) writeWithin(pen, lane.group, 10, lane.top - HEADING / 2 + 1, this.right);
    writeWithin(pen, lane.name, 20, lane.top + 11, GUTTER - 26, SOFT);
    if (lane.rows.length <= this.foldedRows) return;
    const offer = lane.open ? "▾ fold" : `▸ ${lane.rows.length - lane.shown} deeper`;
    writeWithin(pen, offer, 20, lane.top + 11 + ROW, GUTTER - 26, BLUE);
  }

  drawRow(pen, { boxes, starts }, y, colours) {
    const { duration, name, names, count } = this.boxes;
    let painted = -1;
    for (let at = Math.max(lastUpTo(starts, this.from), 0); starts[at] <= this.to; at++) {
      const box = boxes[at], colour = colours[name[box]];
      const left = Math.max(Math.round(this.x(starts[at])), GUTTER);
      const right = Math.min(Math.round(this.x(starts[at] + duration[box])), this.right);
      // A pixel is painted once, except that a name that is sought paints over one that is not.
      if (right < GUTTER || (right < painted && (colour === FADED || !searchBox.value))) continue;
      const width = right - left > 4 ? right - left - 1 : Math.max(right - left, 1);
      pen.globalAlpha = count[box] > 1 ? 0.7 : 1;
      pen.fillStyle = colour;
      pen.fillRect(left, y, width, ROW - 1);
      pen.globalAlpha = 1;
      painted = left + width;
      const text = count[box] > 1 ? `${count[box]} merged` : names[name[box]];
      writeWithin(pen, text, left + 3, y + ROW / 2, width - 5, colour === FADED ? SOFT : INK);
    }
  }

  drawCurve(pen, curve, top) {
    const { times, values } = curve;
    curve.range ??= [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));
    const low = Math.min(curve.range[0], 0), high = Math.max(curve.range[1], 0);
    const y = (value) => top + CURVE - 3 - ((value - low) * (CURVE - 9)) / (high - low || 1);
    pen.fillStyle = LINE;
    pen.fillRect(0, top, this.ruler.clientWidth, 1);
    writeWithin(pen, curve.name, 10, top + 15, GUTTER - 16);
    const peak = `${curve.what}, peak ${curve.range[1].toLocaleString("en")}`;
    writeWithin(pen, peak, 10, top + 30, GUTTER - 16, SOFT);
    pen.beginPath();
    let level = y(0);
    for (let at = Math.max(lastUpTo(times, this.from), 0); times[at] <= this.to; at++) {
      const x = Math.max(this.x(times[at]), GUTTER);
      pen.lineTo(x, level);
      pen.lineTo(x, (level = y(values[at])));
    }
    pen.lineTo(this.right, level);
    pen.strokeStyle = curve.colour;
    pen.lineJoin = "bevel";
    pen.stroke();
    pen.lineTo(this.right, y(0));
    pen.fillStyle = `${curve.colour}33`;
    pen.fill();
  }

  laneAt(y) {
    y += this.scroller.scrollTop;
    const lane = this.lanes.find((each) => each.top <= y && y < each.bottom);
    return [lane, lane && Math.floor((y - lane.top - 3) / ROW)];
  }

  boxAt(x, y) {
    const [lane, depth] = this.laneAt(y);
    const row = x >= GUTTER && depth < lane?.shown && lane.rows[depth];
    if (!row) return null;
    for (const slack of [0, 2]) {
      const at = lastUpTo(row.starts, this.time(x + slack));
      const box = row.boxes[at], start = row.starts[at], end = start + this.boxes.duration[box];
      if (end >= this.time(x - slack)) return { box, start, end };
    }
    return null;
  }

  describeBox(x, y) {
    const [lane] = this.laneAt(y), found = this.boxAt(x, y);
    if (!found) return x < GUTTER && lane ? [lane.group, lane.name] : null;
    const name = this.boxes.names[this.boxes.name[found.box]], count = this.boxes.count[found.box];
    const when = `${formatTime(found.end - found.start)}, from ${formatTime(found.start)}`;
    return [count > 1 ? `${count.toLocaleString("en")} merged; the longest is ${name}` : name, when];
  }

  describeCurve(x, y) {
    const curve = this.curves[Math.floor(y / CURVE)];
    if (!curve || x < GUTTER) return curve && [curve.name];
    const at = lastUpTo(curve.times, this.time(x));
    if (at < 0) return null;
    return [curve.name, `${curve.what} ${curve.values[at]} at ${formatTime(curve.times[at])}`];
  }

  listen(section) {
    this.scroller.addEventListener("scroll", () => this.drawSoon());
    explainOnHover(this.canvas, (x, y) => this.describeBox(x, y));
    explainOnHover(this.curveCanvas, (x, y) => this.describeCurve(x, y));
    for (const button of section.querySelectorAll("[data-zoom]")) {
      button.addEventListener("click", () => this.zoom(Number(button.dataset.zoom)));
    }
    section.querySelector(".timeline").addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(Math.exp(event.deltaY / 300), this.time(Math.max(event.offsetX, GUTTER)));
    }, { passive: false });
    this.canvas.addEventListener("dblclick", (event) => {
      const found = this.boxAt(event.offsetX, event.offsetY);
      if (found) this.show(found.start, found.end);
    });
    this.canvas.addEventListener("click", (event) => {
      const [lane] = this.laneAt(event.offsetY);
      if (!lane || event.offsetX >= GUTTER || this.dragged) return;
      lane.open = !lane.open;
      this.layOut();
      this.draw();
    });
    for (const canvas of [this.canvas, this.curveCanvas, this.ruler]) this.listenToDrags(canvas);
  }

  listenToDrags(canvas) {
    let anchor = null;
    canvas.addEventListener("pointerdown", (event) => {
      anchor = { x: event.offsetX, time: this.time(event.offsetX) };
      this.dragged = false;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!anchor || !(this.dragged ||= Math.abs(event.offsetX - anchor.x) > 3)) return;
      if (canvas === this.ruler) this.selection = [anchor.x, event.offsetX].sort((a, b) => a - b);
      const shift = this.selection ? 0 : anchor.time - this.time(event.offsetX);
      this.show(this.from + shift, this.to + shift);
    });
    canvas.addEventListener("lostpointercapture", () => {
      if (this.selection) this.show(...this.selection.map((x) => this.time(x)));
      anchor = this.selection = null;
    });
  }
}
