
// Paints the timeline's ruler and lanes. They are canvases, because Plotly makes an element of each
// box and cannot pan a hundred thousand.

const RULER = 26;
const MOST_LINKS = 300;  // between the stretches of the critical path; more would hide the lanes

class Painter {
  constructor(lanes, axis, path) {
    Object.assign(this, { lanes, axis, path });
    this.colours = lanes.names.map(colourOf);
    this.laneById = new Map(lanes.lanes.map((lane) => [lane.id, lane]));
  }

  // The ruler also has a tick for each match, so none is hidden by scrolling or folding the lanes.
  paintRuler(canvas, dragged) {
    const { axis, lanes } = this, pen = prepare(canvas, RULER), unit = unitFor(axis.to);
    const rough = Math.max((110 * axis.length) / (axis.right - axis.left), 1);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((times) => times * power >= rough);
    const digits = Math.max(0, Math.ceil(Math.log10(UNITS[unit] / step) - 1e-9));
    pen.fillStyle = theme.soft;
    for (let tick = Math.ceil(axis.from / step); tick * step <= axis.to; tick++) {
      const x = Math.round(axis.x(tick * step)), text = formatTime(tick * step, unit, digits);
      pen.fillRect(x, 7, 1, RULER - 7);
      if (x + 4 + pen.measureText(text).width < axis.right + 8) pen.fillText(text, x + 4, 13);
    }
    if (!lanes.labelHeight) pen.fillText(`${formatTime(axis.length)} in view`, 10, 13);
    pen.fillStyle = theme.match;
    let painted = -Infinity;
    for (const box of lanes.matches) {
      if (lanes.end(box) < axis.from || lanes.start[box] > axis.to) continue;
      const [left, width] = this.extent(box, LEAST_MATCH_WIDTH);
      if (left + width <= painted) continue;
      pen.fillRect(left, RULER - 5, width, 5);
      painted = left + width;
    }
    if (!dragged) return;
    pen.fillStyle = `${theme.blue}44`;
    pen.fillRect(dragged[0], 0, dragged[1] - dragged[0], RULER);
  }

  // A box's left edge and width in whole pixels. A wide one leaves a gap before the next.
  extent(box, least) {
    const left = Math.round(this.axis.clampedX(this.lanes.start[box]));
    const width = Math.round(this.axis.clampedX(this.lanes.end(box))) - left;
    return [left, width > 4 ? width - 1 : Math.max(width, least)];
  }

  paintLanes(canvas, top, selected) {
    const { lanes } = this, height = Math.min(lanes.height, LANES_HEIGHT), pen = prepare(canvas, height);
    const path = state.showsPath && this.path, isFaded = Boolean(searchKey() || path);
    const inSight = lanes.lanes.filter((lane) => lane.bottom >= top && lane.top - HEADING <= top + height);
    pen.translate(0, -top);
    for (const lane of inSight) {
      this.paintLabel(pen, lane, top);
      this.paintRows(pen, lane, isFaded ? () => theme.faded : this.ownColour);
      // Matches come last, so that no neighbour can paint over them.
      if (searchKey()) this.paintRows(pen, lane, (box) => lanes.isMatch[box] && theme.match, LEAST_MATCH_WIDTH);
    }
    if (path) this.paintPath(pen, inSight);
    if (selected === null || lanes.depth[selected] >= lanes.laneOf(selected).shown) return;
    if (this.axis.middleOf(lanes.start[selected], lanes.end(selected)) === undefined) return;
    const [left, width] = this.extent(selected, LEAST_MATCH_WIDTH);
    outline(pen, left - 1, lanes.top(selected) - 1, width + 2, ROW + 1, theme.ink);
  }

  ownColour = (box) => this.colours[this.lanes.name[box]];

  // A name beside its lane stays in sight for as long as the lane does.
  paintLabel(pen, lane, scrolled) {
    const { left, right } = this.axis, isAbove = this.lanes.labelHeight > 0;
    const y = 11 + (isAbove ? lane.top : Math.max(lane.top, Math.min(scrolled, lane.bottom - 3 * ROW)));
    pen.fillStyle = theme.band;
    pen.fillRect(0, lane.top, right + 8, lane.leads ? -HEADING : 1);
    if (lane.leads) writeWithin(pen, lane.group, 10, lane.top - HEADING / 2 + 1, right - 10);
    writeWithin(pen, lane.name, isAbove ? 10 : 20, y, isAbove ? right - 100 : left - 26, theme.soft);
    if (lane.rows.length <= this.lanes.foldedRows) return;
    const hidden = lane.rows.length - lane.shown, offer = hidden ? `▸ ${hidden} deeper` : "▾ fold";
    writeWithin(pen, offer, isAbove ? right - 70 : 20, isAbove ? y : y + ROW, 80, theme.blue);
  }

  // `colourOfBox` returns nothing for a box that is to be passed over.
  paintRows(pen, lane, colourOfBox, leastWidth = 1) {
    const { lanes, axis } = this;
    for (let depth = 0; depth < lane.shown; depth++) {
      const { boxes, starts } = lane.rows[depth], y = lanes.rowTop(lane, depth);
      let painted = -1;
      for (let at = Math.max(lastUpTo(starts, axis.from), 0); starts[at] <= axis.to; at++) {
        const box = boxes[at], colour = colourOfBox(box);
        if (!colour || lanes.end(box) < axis.from) continue;
        const [left, width] = this.extent(box, leastWidth), count = lanes.count[box];
        if (left + width <= painted) continue;  // each pixel is painted once
        pen.globalAlpha = count > 1 && colour !== theme.match ? 0.7 : 1;
        pen.fillStyle = colour;
        pen.fillRect(left, y, width, ROW - 1);
        pen.globalAlpha = 1;
        painted = left + width;
        const text = count > 1 ? `${count} merged` : lanes.names[lanes.name[box]];
        writeName(pen, text, left + 3, y + ROW / 2, width - 5, colour === theme.faded ? theme.soft : ON_COLOUR);
      }
    }
  }

  // A lane keeps its colours while it is on the path, and a line runs along it and on to the next.
  paintPath(pen, inSight) {
    const { axis, path } = this, byLane = new Map(inSight.map((lane) => [lane, []])), stretches = [];
    const level = (lane) => this.lanes.rowTop(lane, 0) - 2;
    path.start.forEach((start, at) => {
      const lane = this.laneById.get(path.lane[at]), end = start + path.duration[at];
      if (!lane || end < axis.from || start > axis.to) return;
      const left = Math.round(axis.clampedX(start)), right = Math.max(Math.round(axis.clampedX(end)), left + 1);
      const own = byLane.get(lane);
      stretches.push({ at, left, y: level(lane) });
      if (own?.at(-1)?.right >= left) own.at(-1).right = right;
      else own?.push({ left, right });
    });
    for (const [lane, parts] of byLane) {
      pen.save();
      pen.beginPath();
      for (const { left, right } of parts) pen.rect(left, lane.top, right - left, lane.bottom - lane.top);
      pen.clip();
      if (parts.length) this.paintRows(pen, lane, this.ownColour);
      pen.fillStyle = theme.alert;
      pen.fillRect(0, level(lane) - 1, axis.right + 8, 3);
      pen.restore();
    }
    if (!path.isExact || stretches.length > MOST_LINKS) return;
    pen.fillStyle = `${theme.alert}99`;
    stretches.forEach(({ at, left, y }, index) => {
      const before = stretches[index - 1];
      if (before?.at === at - 1) pen.fillRect(left, y, 1, before.y - y);
    });
  }
}
