
// The timeline: its ruler, lanes and curves on one axis, and all that the reader can do there.

const GUTTER = 190;
const NARROW = 700;  // below this width, a lane's name is above it, where there is room for it whole

class Timeline {
  constructor(section, drawings) {
    const [first, last] = drawings.timeline.window;
    [this.ruler, this.canvas] = section.querySelectorAll("canvas");
    this.section = section;
    this.card = section.querySelector(".timeline");
    this.scroller = section.querySelector(".lanes");
    this.steps = drawings.steps;
    this.drawSoon = oncePerFrame(() => this.draw());
    this.axis = new Axis([first, Math.max(last, first + 10)], () => this.moved());
    this.lanes = new Lanes(drawings.timeline);
    this.painter = new Painter(this.lanes, this.axis, drawings.path);
    this.curves = new Curves(section.querySelector(".curves"), this.axis, drawings);
    this.selected = null;
    this.listen();
  }

  moved() {
    state.window = this.axis.isWhole ? null : [this.axis.from, this.axis.to];
    state.step = null;
    this.drawSoon();
  }

  // Ranks count time from their own first events, so a step is looked up by its number.
  windowOfStep(label) {
    if (!this.steps) return undefined;
    const { labels, windows, slowest } = this.steps;
    return windows[labels.indexOf(label)] ?? slowest.find((step) => step.label === label)?.window;
  }

  update() {
    this.axis.place(...(this.windowOfStep(state.step) ?? state.window ?? this.axis.whole));
    const isNewSearch = this.searched !== searchKey();
    if (isNewSearch) {
      this.searched = searchKey();
      this.lanes.search(this.searched ? matcher() : () => false);
      this.select(null);
    }
    this.layOut();
    if (isNewSearch && this.searched) this.scrollToMatches();
    this.draw();
  }

  layOut() {
    const isNarrow = this.card.clientWidth < NARROW;
    this.lanes.layOut(isNarrow ? ROW : 0);
    this.canvas.parentElement.style.height = `${this.lanes.height}px`;
    // The lanes may lose some width to a scroll bar, and the other canvases follow them.
    this.axis.span(isNarrow ? 8 : GUTTER, this.canvas.clientWidth - 8);
  }

  draw() {
    const { from, to, length } = this.axis;
    this.painter.paintRuler(this.ruler, this.dragged);
    this.painter.paintLanes(this.canvas, this.scroller.scrollTop, this.selected);
    this.curves.draw(this.lanes.labelHeight);
    this.ruler.ariaLabel = `From ${formatMoment(from, length)} to ${formatMoment(to, length)}`;
    this.section.querySelector(".zoomed").textContent = this.windowOfStep(state.step) ? `Step ${state.step}` : "";
  }

  isInView(box) {
    return this.axis.middleOf(this.lanes.start[box], this.lanes.end(box)) !== undefined;
  }

  scrollTo(box) {
    const top = this.lanes.top(box);
    scrollToShow(this.scroller, top - HEADING - 2 * ROW, top + 2 * ROW);
  }

  scrollToMatches() {
    const { matches } = this.lanes, box = matches.find((each) => this.isInView(each)) ?? matches[0];
    if (box !== undefined) this.scrollTo(box);
  }

  // Zooms out if no match is in view.
  showMatches() {
    const { matches } = this.lanes;
    if (matches.length && !matches.some((box) => this.isInView(box))) this.axis.show(...this.axis.whole);
    this.scrollToMatches();
  }

  // How many spans match, and which of them is selected.
  matchStatus() {
    const { matches, matchCount } = this.lanes, at = matches.indexOf(this.selected);
    if (!matchCount) return "No match drawn";
    const position = at < 0 ? "" : `${(at + 1).toLocaleString("en")} of `;
    const found = counted(matchCount, "match", "matches");
    if (matches.length === matchCount) return position + found;
    return `${found}; ${matches.length ? position + counted(matches.length, "mark") : "none drawn"}`;
  }

  // Selects the next match, or the previous one, and zooms until it can be seen well.
  stepMatch(direction) {
    const { axis, lanes } = this, { matches } = lanes;
    if (!matches.length) return;
    let at = matches.indexOf(this.selected);
    if (at >= 0) at += direction;
    else at = direction < 0 ? -1 : Math.max(matches.findIndex((box) => lanes.end(box) >= axis.from), 0);
    const box = matches.at(at % matches.length), length = lanes.duration[box];
    const middle = lanes.start[box] + length / 2;
    const wanted = length ? Math.max(Math.min(axis.length, 20 * length), 1.25 * length) : axis.length;
    axis.show(middle - wanted / 2, middle + wanted / 2);
    this.goTo(box);
  }

  goTo(box) {
    if (box === null) return;
    this.lanes.unfoldTo(box);
    this.layOut();
    if (!this.isInView(box)) this.axis.bringIntoView(this.lanes.start[box], this.lanes.end(box));
    this.scrollTo(box);
    this.select(box);
  }

  select(box) {
    this.selected = box;
    const lane = box === null ? null : this.lanes.laneOf(box);
    this.section.querySelector(".reading").textContent =
      lane ? [...this.lanes.describe(box), `${lane.group}, ${lane.name}`].join(" · ") : "";
    this.section.dispatchEvent(new Event("selection", { bubbles: true }));
    this.drawSoon();
  }

  fit(box) {
    if (box !== null) this.axis.show(this.lanes.start[box], this.lanes.end(box));
  }

  boxAt(x, y) {
    if (x < this.axis.left) return null;
    const time = this.axis.time(x), slack = this.axis.time(x + LEAST_MATCH_WIDTH) - time;
    return this.lanes.boxAt(y + this.scroller.scrollTop, time, slack);
  }

  labelAt(x, y) {
    const lane = this.lanes.laneAt((y += this.scroller.scrollTop));
    return lane && (x < this.axis.left || y < lane.top + this.lanes.labelHeight) ? lane : null;
  }

  describe(x, y) {
    const box = this.boxAt(x, y), lane = this.labelAt(x, y);
    return box === null ? lane && [lane.group, lane.name] : this.lanes.describe(box);
  }

  tap(x, y) {
    const lane = this.labelAt(x, y);
    if (!lane) return this.select(this.boxAt(x, y));
    this.lanes.toggle(lane);
    this.layOut();
    this.draw();
  }

  listen() {
    const { axis, canvas } = this;
    this.scroller.addEventListener("scroll", this.drawSoon);
    explainOnHover(canvas, (x, y) => this.describe(x, y));
    for (const button of this.section.querySelectorAll("[data-zoom]")) {
      button.addEventListener("click", () => axis.zoom(Number(button.dataset.zoom)));
    }
    canvas.addEventListener("dblclick", (event) => this.fit(this.boxAt(event.offsetX, event.offsetY)));
    listenToWheel(this.card, axis);
    listenToDrags(canvas, axis, (x, y) => this.tap(x, y));
    listenToDrags(this.curves.canvas, axis);
    this.listenToRuler();
    listenToKeys(this.card, this.keys());
  }

  keys() {
    const { axis, lanes } = this;
    const focus = () => (this.selected === null ? undefined
      : axis.middleOf(lanes.start[this.selected], lanes.end(this.selected)));
    const across = (direction) => () => {
      const time = focus() ?? (axis.from + axis.to) / 2;
      this.goTo(lanes.across(this.selected, this.selected === null ? 1 : direction, time, axis));
    };
    const beside = (direction) => () =>
      (this.selected === null ? across(1)() : this.goTo(lanes.beside(this.selected, direction)));
    return {
      ...axis.keys(focus),
      ArrowUp: across(-1), ArrowDown: across(1),
      "Shift+ArrowLeft": beside(-1), "Shift+ArrowRight": beside(1),
      Enter: () => this.fit(this.selected),
      Escape: () => this.select(null),
      n: () => this.stepMatch(1), N: () => this.stepMatch(-1),
    };
  }

  // A drag along the ruler picks the stretch to zoom to.
  listenToRuler() {
    const { ruler, axis } = this;
    let anchor = null;
    ruler.addEventListener("pointerdown", (event) => {
      anchor = event.offsetX;
      ruler.setPointerCapture(event.pointerId);
    });
    ruler.addEventListener("pointermove", (event) => {
      if (anchor === null || (!this.dragged && Math.abs(event.offsetX - anchor) <= DRAG_SLACK)) return;
      this.dragged = [anchor, event.offsetX].sort((a, b) => a - b);
      this.drawSoon();
    });
    ruler.addEventListener("lostpointercapture", () => {
      if (this.dragged) axis.show(...this.dragged.map((x) => axis.time(x)));
      anchor = this.dragged = null;
    });
  }
}
