
// The sections of one trace, or of one rank.

class View {
  constructor(element, drawings) {
    Object.assign(this, { element, drawings });
  }

  section(name) { return this.element.querySelector(`[data-section=${name}]`); }

  // The parts are made when first shown, since a hidden one has no width.
  update() {
    const { drawings } = this;
    if (!this.parts) {
      this.timeline = drawings.timeline && new Timeline(this.section("timeline"), drawings);
      const flame = this.section("flames") && new Flame(this.section("flames"), drawings.flames);
      const table = this.section("table") && new NameTable(this.section("table"));
      this.parts = [this.timeline, flame, table].filter(Boolean);
    }
    for (const part of this.parts) part.update();
    const step = drawings.steps?.labels.indexOf(state.step) ?? -1;
    if (step >= 0) this.section("steps").querySelector("select").selectedIndex = step;
  }

  has(name) {
    return this.drawings.timeline?.names.includes(name);
  }

  plot() {
    const { steps, timeline } = this.drawings, chart = (name) => this.section(name).querySelector(".chart");
    if (steps) plotParts(chart("steps"), steps, "step", (at) => showStep(steps.labels[at], steps.windows[at]));
    for (const name of ["copies", "memory"]) {
      const curves = this.drawings[name], times = curves.flatMap((curve) => [curve.times[0], curve.times.at(-1)]);
      if (curves.length) plotBytes(chart(name), curves, timeline?.window ?? [Math.min(...times), Math.max(...times)]);
    }
  }
}
