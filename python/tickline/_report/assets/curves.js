
// Queue depth and counters, below the timeline's lanes and on its axis.

const CURVE = 44;

class Curves {
  constructor(canvas, axis, { depths, counters }) {
    Object.assign(this, { canvas, axis });
    const prepared = (what, colour) => (curve) => ({
      ...curve, what, colour,
      low: curve.values.reduce((a, b) => Math.min(a, b)), peak: curve.values.reduce((a, b) => Math.max(a, b)),
    });
    this.curves = [...depths.map(prepared("queue depth", "blue")), ...counters.map(prepared("counter", "green"))];
    canvas.ariaLabel = this.curves.map((curve) => `${curve.name}: ${this.caption(curve)}`).join("; ");
    explainOnHover(canvas, (x, y) => this.describe(x, y));
  }

  caption(curve) { return `${curve.what}, peak ${formatValue(curve.peak)}`; }

  draw(labelHeight) {
    this.height = CURVE + labelHeight;
    const pen = prepare(this.canvas, this.curves.length * this.height), { left, right } = this.axis;
    this.curves.forEach((curve, index) => {
      const top = index * this.height;
      pen.fillStyle = theme.line;
      pen.fillRect(0, top, this.canvas.clientWidth, 1);
      if (labelHeight) {
        writeWithin(pen, `${curve.name}: ${this.caption(curve)}`, 10, top + 11, right - 10, theme.soft);
      } else {
        writeWithin(pen, curve.name, 10, top + 15, left - 16);
        writeWithin(pen, this.caption(curve), 10, top + 30, left - 16, theme.soft);
      }
      this.drawLine(pen, curve, top + labelHeight);
    });
  }

  drawLine(pen, curve, top) {
    const { times, values } = curve, { axis } = this;
    const low = Math.min(curve.low, 0), high = Math.max(curve.peak, 0);
    const y = (value) => top + CURVE - 3 - ((value - low) * (CURVE - 9)) / (high - low || 1);
    pen.beginPath();
    let level = y(0), at = Math.max(lastUpTo(times, axis.from), 0);
    // A path with many points to a pixel takes long to fill, so each pixel gets only its extremes.
    while (times[at] <= axis.to) {
      const x = Math.round(axis.clampedX(times[at]));
      let lowest = level, highest = level;
      pen.lineTo(x, level);
      for (; times[at] <= axis.to && Math.round(axis.clampedX(times[at])) === x; at++) {
        level = y(values[at]);
        [lowest, highest] = [Math.max(lowest, level), Math.min(highest, level)];
      }
      for (const height of [lowest, highest, level]) pen.lineTo(x, height);
    }
    pen.lineTo(axis.right, level);
    pen.strokeStyle = theme[curve.colour];
    pen.lineJoin = "bevel";
    pen.stroke();
    pen.lineTo(axis.right, y(0));
    pen.fillStyle = `${theme[curve.colour]}33`;
    pen.fill();
  }

  describe(x, y) {
    const curve = this.curves[Math.floor(y / this.height)];
    if (!curve || x < this.axis.left) return curve && [curve.name, this.caption(curve)];
    const at = lastUpTo(curve.times, this.axis.time(x));
    if (at < 0) return null;
    const when = formatMoment(curve.times[at], this.axis.length);
    return [curve.name, `${curve.what} ${formatValue(curve.values[at])} at ${when}`];
  }
}
