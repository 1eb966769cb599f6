
// The flame graph, root at the top. Frames come widest first, and parents before children.

const FRAME = 18, MARGIN = 6;

class Flame {
  constructor(section, flames) {
    Object.assign(this, { section, flames, canvas: section.querySelector("canvas") });
    this.scroller = section.querySelector(".scroll");
    this.drawSoon = oncePerFrame(() => this.draw());
    this.axis = new Axis([0, 1], () => this.moved());
    onSwitch(section.querySelector(".switch"), (measure) => change({ measure }));
    section.querySelector(".zoomed button").addEventListener("click", () => this.zoomTo(this.frames[0]));
    explainOnHover(this.canvas, (x, y) => this.describe(this.frameAt(x, y)));
    listenToWheel(this.canvas, this.axis);
    listenToDrags(this.canvas, this.axis, (x, y) => this.zoomTo(this.frameAt(x, y)));
    listenToKeys(this.scroller, this.keys());
  }

  update() {
    const flame = this.flames.find(({ title }) => title === state.measure) ?? this.flames[0];
    const isOther = flame !== this.flame;
    if (isOther) this.build((this.flame = flame));
    press(this.section.querySelector(".switch"), (title) => title === flame.title);
    if (isOther || this.followed !== state.root) {
      let root = this.frames[0];
      for (const name of (this.followed = state.root)) {
        const child = root.children.find((each) => each.name === name);
        if (!child) break;
        root = child;
      }
      this.axis.place(root.left, root.left + root.total);
      this.root = root;
    }
    this.draw();
  }

  build({ title, whole, names, name, parent, total, self, count }) {
    const fresh = () => ({ used: 0, children: [] });
    this.frames = [{ name: `${title}: ${formatTime(whole)}`, total: whole, depth: 0, left: 0, ...fresh() }];
    parent.forEach((index, at) => {
      const above = this.frames[index + 1];
      const frame = {
        name: names[name[at]], total: total[at], self: self[at], count: count[at],
        above, depth: above.depth + 1, left: above.left + above.used, ...fresh(),
      };
      this.frames.push(frame);
      above.children.push(frame);
      above.used += total[at];
    });
    this.axis.whole = [0, whole];
    this.select(null);
  }

  // After a pan or a zoom, the root is the innermost frame that fills the view.
  moved() {
    const { from, to, isWhole } = this.axis;
    const fills = (frame) => frame.left <= from && frame.left + frame.total >= to;
    this.setRoot(isWhole ? this.frames[0] : this.frames.findLast(fills) ?? this.frames[0]);
  }

  zoomTo(frame) {
    if (!frame) return;
    this.axis.place(frame.left, frame.left + frame.total);
    this.setRoot(frame);
    this.select(frame);
  }

  setRoot(root) {
    const names = [];
    for (let frame = root; frame.above; frame = frame.above) names.unshift(frame.name);
    this.root = root;
    this.followed = state.root = names;
    this.drawSoon();
  }

  select(frame) {
    this.selected = frame?.depth ? frame : null;
    this.section.querySelector(".reading").textContent = this.describe(this.selected)?.join(" · ") ?? "";
    this.drawSoon();
  }

  draw() {
    const { axis, root } = this, isSought = searchKey() && matcher();
    axis.span(MARGIN, this.canvas.clientWidth - MARGIN);
    this.drawn = [];
    for (const frame of this.frames) {
      if (frame.left >= axis.to || frame.left + frame.total <= axis.from) continue;
      const left = axis.clampedX(frame.left), width = axis.clampedX(frame.left + frame.total) - left;
      const isMatch = Boolean(isSought && frame.depth && isSought(frame.name));
      const least = isMatch || frame === this.selected ? LEAST_MATCH_WIDTH : 0;
      if (width > 0.7 || least) this.drawn.push({ frame, left, width: Math.max(width, least + 1), isMatch });
    }
    // Matches come last, so that no neighbour can paint over them.
    this.drawn.sort((a, b) => a.isMatch - b.isMatch);
    const depth = Math.max(...this.drawn.map(({ frame }) => frame.depth));
    const pen = prepare(this.canvas, (depth + 1) * FRAME + 2 * MARGIN - 1);
    for (const { frame, left, width, isMatch } of this.drawn) {
      const y = MARGIN + frame.depth * FRAME;
      const isFaded = !isMatch && (isSought || !frame.depth || frame.depth < root.depth);
      pen.fillStyle = isMatch ? theme.match : isFaded ? theme.faded : colourOf(frame.name);
      pen.fillRect(left, y, Math.max(width - 1, 0.7), FRAME - 1);
      writeName(pen, frame.name, left + 4, y + FRAME / 2, width - 8, isFaded ? theme.soft : ON_COLOUR);
    }
    for (const { frame, left, width } of this.drawn) {
      const colour = frame.depth && frame === root ? theme.blue : frame === this.selected && theme.ink;
      if (colour) outline(pen, left, MARGIN + frame.depth * FRAME, width - 1, FRAME - 1, colour);
    }
    this.nameRoot();
  }

  nameRoot() {
    const { root, axis } = this, line = this.section.querySelector(".zoomed");
    const where = root.total > axis.length + 1 ? "within" : "to";
    line.hidden = !root.depth && axis.isWhole;
    line.firstElementChild.textContent = root.depth ? `Zoomed ${where} ${root.name}` : "Zoomed in";
  }

  frameAt(x, y) {
    const depth = Math.floor((y - MARGIN) / FRAME);
    return this.drawn.findLast((at) => at.frame.depth === depth && at.left <= x && x < at.left + at.width)?.frame;
  }

  describe(frame) {
    if (!frame?.depth) return null;
    const share = ((100 * frame.total) / this.frames[0].total).toFixed(2);
    const times = `${formatTime(frame.total)} (${share}%), self ${formatTime(frame.self)}`;
    return [frame.name, `${times}, ${counted(frame.count, "call")}`];
  }

  beside(frame, direction) {
    const row = this.frames.filter((each) => each.depth === frame.depth).sort((a, b) => a.left - b.left);
    return row[row.indexOf(frame) + direction];
  }

  keys() {
    const { axis } = this;
    const go = (next) => () => {
      const frame = this.selected ? next(this.selected) : this.root.children[0] ?? this.root;
      if (!frame?.depth) return;
      this.select(frame);
      axis.bringIntoView(frame.left, frame.left + frame.total);
      this.draw();
      scrollToShow(this.scroller, frame.depth * FRAME, 2 * MARGIN + (frame.depth + 1) * FRAME);
    };
    const focus = () => (this.selected ? axis.middleOf(this.selected.left, this.selected.left + this.selected.total) : undefined);
    return {
      ...axis.keys(focus),
      ArrowUp: go((frame) => frame.above), ArrowDown: go((frame) => frame.children[0]),
      "Shift+ArrowLeft": go((frame) => this.beside(frame, -1)),
      "Shift+ArrowRight": go((frame) => this.beside(frame, 1)),
      Enter: () => this.zoomTo(this.selected),
      Escape: () => this.select(null),
    };
  }
}
