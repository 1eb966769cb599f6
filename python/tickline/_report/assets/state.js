
// What the reader has chosen. There is one copy for the page, so every rank shows the same choices
// and no two controls can disagree.

const REMEMBERED = ["view", "query", "isExact", "showsPath", "unit", "sort"];
const state = {
  view: 0,
  query: "",
  isExact: false,  // a name was clicked, and not typed
  showsPath: false,
  unit: "auto",
  sort: { column: "Self", descending: true },
  window: null,  // of the timeline, or null for all of it
  step: null,  // the label of the step that the timeline is zoomed to
  measure: null,  // the title of the flame graph
  root: [],  // the names on the way to the frame that it is zoomed to
  ...history.state,
};
const observers = [];

function change(choices) {
  Object.assign(state, choices);
  for (const observer of observers) observer();
  // Back and Reload then return to these choices.
  history.replaceState(Object.fromEntries(REMEMBERED.map((key) => [key, state[key]])), "");
}

// Equal for any two states that match the same names, and empty if nothing is sought.
function searchKey() {
  const text = state.isExact ? state.query : state.query.trim();
  return text && `${state.isExact} ${text}`;
}

// A test of names. The table's ProfilerStep* stands for the timeline's numbered steps.
function matcher() {
  const { query, isExact } = state, typed = query.trim().toLowerCase();
  const wantsSteps = isExact ? query === "ProfilerStep*" : typed === "profilerstep*";
  return (name) => (isExact ? name === query : name.toLowerCase().includes(typed))
    || (wantsSteps && name.startsWith("ProfilerStep#"));
}

function onSwitch(group, choose) {
  [...(group?.children ?? [])].forEach((button, index) => {
    button.addEventListener("click", () => choose(button.textContent, index));
  });
}

function press(group, isChosen) {
  [...(group?.children ?? [])].forEach((button, index) => {
    button.setAttribute("aria-pressed", isChosen(button.textContent, index));
  });
}
