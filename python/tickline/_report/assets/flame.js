
// The flame graph, root at the top. Frames come widest first, and parents before children.

const FRAME = 18;

class Flame {
  constructor(section, flames) {
    this.canvas = section.querySelector("canvas");
    this.choose(flames[0]);
    onSwitch(section.querySelector(".switch"), (index) => {
      this.choose(flames[index]);
      this.draw();
    });
    explainOnHover(this.canvas, (x, y) => this.describe(this.frameAt(x, y)));
    this.canvas.addEventListener("click", (event) => {
      this.focus = this.frameAt(event.offsetX, event.offsetY) ?? this.focus;
      this.draw();
    });
    redrawOnChange(section, () => this.draw());
  }

  choose({ title, whole, names, name, parent, total, self, count }) {
    const root = { name: `${title}: ${formatTime(whole)}`, total: whole, depth: 0, left: 0, used: 0 };
    this.frames = [root];
    parent.forEach((index, at) => {
      const above = this.frames[index + 1];
      this.frames.push({
        name: names[name[at]], total: total[at], self: self[at], count: count[at],
        depth: above.depth + 1, left: above.left + above.used, used: 0,
      });
      above.used += total[at];
    });
    this.focus = root;
  }

  draw() {
    const width = this.canvas.clientWidth - 12, scale = width / this.focus.total;
    const x = (time) => 6 + Math.min(Math.max((time - this.focus.left) * scale, 0), width);
    this.drawn = this.frames
      .map((frame) => ({ frame, left: x(frame.left), right: x(frame.left + frame.total) }))
      .filter(({ left, right }) => right - left > 0.7);
    const depth = Math.max(...this.drawn.map(({ frame }) => frame.depth));
    const pen = prepare(this.canvas, (depth + 1) * FRAME + 11);
    for (const { frame, left, right } of this.drawn) {
      const y = 6 + frame.depth * FRAME;
      pen.fillStyle = frame.depth && isSought(frame.name) ? colourOf(frame.name) : FADED;
      pen.fillRect(left, y, Math.max(right - left - 1, 0.7), FRAME - 1);
      writeWithin(pen, frame.name, left + 4, y + FRAME / 2, right - left - 8);
    }
  }

  frameAt(x, y) {
    const depth = Math.floor((y - 6) / FRAME);
    return this.drawn.find((at) => at.frame.depth === depth && at.left <= x && x < at.right)?.frame;
  }

  describe(frame) {
    if (!frame?.depth) return null;
    const share = ((100 * frame.total) / this.frames[0].total).toFixed(2);
    const calls = `${frame.count.toLocaleString("en")} call${frame.count === 1 ? "" : "s"}`;
    return [frame.name, `${formatTime(frame.total)} (${share}%), self ${formatTime(frame.self)}, ${calls}`];
  }
}
