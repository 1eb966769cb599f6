
const pageData = JSON.parse(document.getElementById("data").textContent);
const viewElements = [...document.querySelectorAll(".view")];
const started = new Set();

function start(element, drawings) {
  const chart = (section) => section.querySelector(".chart");
  const bytes = (curves) => (section) => {
    const times = curves.flatMap((curve) => [curve.times[0], curve.times.at(-1)]);
    const extent = drawings.timeline?.window ?? [Math.min(...times), Math.max(...times)];
    if (curves.length) plotBytes(chart(section), curves, extent);
  };
  const starters = {
    timeline: (section) => new Timeline(section, drawings),
    steps: (section) => plotParts(chart(section), drawings.steps, "step"),
    flames: (section) => new Flame(section, drawings.flames),
    table: enlivenTable,
    copies: bytes(drawings.copies),
    memory: bytes(drawings.memory),
  };
  for (const section of element.querySelectorAll("section")) {
    starters[section.dataset.section]?.(section);
  }
}

// A view is drawn when first shown, since a hidden one has no width.
function showView(index) {
  viewElements.forEach((element, at) => (element.hidden = at !== index));
  if (started.has(index)) dispatchEvent(new Event("resize"));
  else start(viewElements[index], pageData.views[index]);
  started.add(index);
}

for (const button of document.querySelectorAll("button.name")) {
  button.addEventListener("click", () => {
    searchBox.value = searchBox.value === button.textContent ? "" : button.textContent;
    searchBox.dispatchEvent(new Event("input"));
  });
}
if (pageData.ranks) plotParts(document.getElementById("rank-chart"), pageData.ranks, "rank");
onSwitch(document.querySelector(".ranks"), showView);
showView(0);
