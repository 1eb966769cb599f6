
// The timeline's boxes: where each lies, which match the search, and which is next to which.

const ROW = 15, HEADING = 20, LANES_HEIGHT = 520;

class Lanes {
  constructor(boxes) {
    Object.assign(this, boxes);
    this.start = new Float64Array(boxes.startStep.length);
    for (const lane of this.lanes) lane.rows = [];
    let time = 0;
    boxes.startStep.forEach((step, box) => {
      const row = (this.laneOf(box).rows[this.depth[box]] ??= { boxes: [], starts: [] });
      row.boxes.push(box);
      row.starts.push((this.start[box] = time += step));
    });
  }

  laneOf(box) { return this.lanes[this.lane[box]]; }
  end(box) { return this.start[box] + this.duration[box]; }
  top(box) { return this.rowTop(this.laneOf(box), this.depth[box]); }
  rowTop(lane, depth) { return lane.top + this.labelHeight + 3 + depth * ROW; }

  // Deep lanes start folded, as far as it takes to bring the streams and copies into sight.
  // `labelHeight` is the room for a lane's name above its rows, where there is none beside them.
  layOut(labelHeight) {
    this.labelHeight = labelHeight;
    this.foldedRows ??= [64, 12, 8, 6, 4, 3].find((rows) => this.place(rows) <= LANES_HEIGHT) ?? 3;
    this.height = this.place(this.foldedRows);
  }

  place(foldedRows) {
    let y = 0, group = null;
    for (const lane of this.lanes) {
      lane.leads = lane.group !== group;
      group = lane.group;
      lane.top = y + (lane.leads ? HEADING : 0);
      lane.shown = Math.min(lane.rows.length, Math.max(foldedRows, lane.opened ?? 0, lane.needed ?? 0));
      y = lane.bottom = this.rowTop(lane, lane.shown) + 2;
    }
    return y;
  }

  toggle(lane) {
    lane.opened = lane.shown < lane.rows.length ? lane.rows.length : 0;
    lane.needed = 0;
  }

  unfoldTo(box) {
    const lane = this.laneOf(box);
    lane.needed = Math.max(lane.needed ?? 0, this.depth[box] + 1);
  }

  // Marks the boxes that hold a span of a sought name, and unfolds their lanes down to them.
  // `matches` lists them by time. A copy is drawn twice, but is listed and counted once.
  search(isSought) {
    const sought = this.names.map(isSought);
    this.isMatch = Uint8Array.from(this.name, (name) => sought[name]);
    this.members.box.forEach((box, at) => (this.isMatch[box] ||= sought[this.members.name[at]]));
    this.matchCount = this.calls.reduce((sum, calls, name) => sum + (sought[name] ? calls : 0), 0);
    this.matches = [];
    for (const lane of this.lanes) lane.needed = 0;
    this.isMatch.forEach((isMatch, box) => {
      if (!isMatch || this.laneOf(box).kind === "copy") return;
      this.matches.push(box);
      this.unfoldTo(box);
    });
    this.matches.sort((a, b) => this.start[a] - this.start[b] || a - b);
  }

  laneAt(y) { return this.lanes.find((lane) => lane.top <= y && y < lane.bottom); }

  // The box at a height and a time or, failing that, one within `slack` of that time.
  boxAt(y, time, slack) {
    const lane = this.laneAt(y), depth = lane && Math.floor((y - this.rowTop(lane, 0)) / ROW);
    if (!(depth >= 0 && depth < lane.shown)) return null;
    const box = this.nearest(lane.rows[depth], time);
    return this.distance(box, time) <= slack ? box : null;
  }

  distance(box, time) { return Math.max(this.start[box] - time, time - this.end(box), 0); }

  nearest({ boxes, starts }, time) {
    const at = Math.max(lastUpTo(starts, time), 0), [box, next = box] = boxes.slice(at, at + 2);
    return this.distance(next, time) < this.distance(box, time) ? next : box;
  }

  // The previous or the next box of the same row, for a `direction` of -1 or 1.
  beside(box, direction) {
    const { boxes } = this.laneOf(box).rows[this.depth[box]];
    return boxes[lastUpTo(boxes, box) + direction] ?? box;
  }

  // The box nearest to `time` in the closest row above or below that has one in view.
  across(box, direction, time, axis) {
    const rows = this.lanes.flatMap((lane) => lane.rows);
    let at = box === null ? -1 : rows.indexOf(this.laneOf(box).rows[this.depth[box]]);
    while (rows[(at += direction)]) {
      const found = this.nearest(rows[at], time);
      if (this.end(found) >= axis.from && this.start[found] <= axis.to) return found;
    }
    return box;
  }

  describe(box) {
    const name = this.names[this.name[box]], count = this.count[box], length = this.duration[box];
    return [
      count > 1 ? `${count.toLocaleString("en")} merged; the longest is ${name}` : name,
      `${formatTime(length)}, from ${formatMoment(this.start[box], length)}`,
    ];
  }
}
