
// Ties the header, the buttons and the views to the state.

const pageData = JSON.parse(document.getElementById("data").textContent);
const views = [...document.querySelectorAll(".view")].map((element, at) => new View(element, pageData.views[at]));
const header = document.querySelector("header"), rankChoice = document.getElementById("rank");
const searchBoxes = document.querySelectorAll("input[type=search]");
let current = null;

function render() {
  const view = views[state.view] ?? views[0], isOther = view !== current;
  current = view;
  for (const each of views) each.element.classList.toggle("current", each === view);
  press(document.querySelector(".ranks"), (_, at) => views[at] === view);
  if (rankChoice) rankChoice.selectedIndex = views.indexOf(view);
  for (const box of searchBoxes) if (box.value !== state.query) box.value = state.query;
  for (const button of document.querySelectorAll("[data-path]")) button.setAttribute("aria-pressed", state.showsPath);
  view.update();
  showMatchStatus();
  if (isOther && window.Plotly) view.plot();
}

function showMatchStatus() {
  const stepper = document.getElementById("stepper"), timeline = current.timeline;
  stepper.hidden = !searchKey() || !timeline;
  if (stepper.hidden) return;
  stepper.querySelector("output").textContent = timeline.matchStatus();
  for (const button of stepper.querySelectorAll("button")) button.disabled = !timeline.lanes.matches.length;
}

function plotCharts() {
  if (!window.Plotly) return;
  current.plot();
  document.querySelectorAll(".rank-chart").forEach((element, index) => {
    const chart = pageData.ranks[index];
    plotParts(element, chart, "rank", (at) => {
      const view = indexOfRank(chart.labels[at]);
      if (view >= 0) change({ view });
    });
  });
}

function indexOfRank(rank) {
  return views.findIndex((view) => view.element.dataset.rank === rank);
}

// The section that the reader is in stays where it is on the screen, whatever lies above it.
function switchView(index) {
  const anchor = [...current.element.querySelectorAll("section")].find((section) => {
    const { top, bottom } = section.getBoundingClientRect();
    return top < innerHeight / 2 && bottom > innerHeight / 2;
  });
  const isInside = current.element.getBoundingClientRect().top < header.offsetHeight;
  const top = anchor?.getBoundingClientRect().top;
  change({ view: index });
  const same = isInside && anchor && current.section(anchor.dataset.section);
  if (same) scrollBy(0, same.getBoundingClientRect().top - top);
}

function scrollToTimeline() {
  const { top, bottom } = current.timeline.section.getBoundingClientRect();
  if (top < header.offsetHeight || bottom > innerHeight) scrollBy(0, top - header.offsetHeight - 10);
}

function goToTimeline() {
  if (!current.timeline) return;
  scrollToTimeline();
  current.timeline.card.focus({ preventScroll: true });
}

function showStep(step, window) {
  change({ step, window });
  goToTimeline();
}

// A card about the whole job leads to the rank that it blames, or else to one that has the name.
function showName(button) {
  const name = button.dataset.name ?? button.textContent;
  const blamed = views[indexOfRank(button.closest("[data-rank]")?.dataset.rank)];
  const view = button.closest(".view") ? current : blamed ?? [current, ...views].find((each) => each.has(name));
  change({ view: views.indexOf(view ?? current), query: name, isExact: true, showsPath: false });
  current.timeline?.showMatches();
  goToTimeline();
}

function stepMatch(direction) {
  if (!current.timeline?.lanes.matches.length) return;
  current.timeline.stepMatch(direction);
  scrollToTimeline();
}

function onEach(selector, type, act) {
  for (const element of document.querySelectorAll(selector)) {
    element.addEventListener(type, (event) => act(element, event));
  }
}

onEach("input[type=search]", "input", (box) => change({ query: box.value, isExact: false, showsPath: false }));
onEach("#search", "keydown", (_, event) => event.key === "Enter" && stepMatch(event.shiftKey ? -1 : 1));
onEach("#stepper button", "click", (button) => stepMatch(Number(button.dataset.direction)));
onEach("button.name", "click", showName);
onEach("[data-path]", "click", () => {
  change({ showsPath: !state.showsPath, query: "", isExact: false });
  if (state.showsPath) goToTimeline();
});
onEach("button[data-step]", "click", ({ dataset: { step } }) => showStep(step, current.timeline.windowOfStep(step)));
onEach("[data-section=steps] h2 button", "click", (button) => {
  const at = button.previousElementSibling.selectedIndex, { labels, windows } = current.drawings.steps;
  showStep(labels[at], windows[at]);
});
onEach("#rank", "change", (select) => switchView(select.selectedIndex));
onSwitch(document.querySelector(".ranks"), (_, index) => switchView(index));
addEventListener("selection", showMatchStatus);
addEventListener("resize", render);
// Back may restore the text of the search boxes after the scripts have run.
addEventListener("pageshow", render);
addEventListener("DOMContentLoaded", plotCharts);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  readTheme();
  render();
  plotCharts();
});
new ResizeObserver(() => (document.documentElement.style.scrollPaddingTop = `${header.offsetHeight + 10}px`)).observe(header);

observers.push(render);
readTheme();
render();
