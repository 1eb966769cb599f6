
// Sorts, searches and changes the unit of the table that the page came with.

function enlivenTable(section) {
  const body = section.querySelector("tbody"), rows = [...body.rows];
  const headers = [...section.querySelectorAll("th")], input = section.querySelector("input");

  headers.forEach((header, column) => header.addEventListener("click", () => {
    const numeric = "v" in rows[0].cells[column].dataset, was = header.getAttribute("aria-sort");
    const descending = was ? was === "ascending" : numeric;
    for (const other of headers) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const compare = (a, b) =>
      numeric ? a.dataset.v - b.dataset.v : a.textContent.localeCompare(b.textContent);
    rows.sort((a, b) => (descending ? -1 : 1) * compare(a.cells[column], b.cells[column]));
    body.append(...rows);
  }));

  onSwitch(section.querySelector(".switch"), (_, unit) => {
    for (const cell of body.querySelectorAll(".t")) {
      cell.textContent = formatTime(Number(cell.dataset.v), unit in UNITS ? unit : undefined);
    }
  });

  const filter = () => {
    for (const row of rows) row.hidden = !isSought(row.cells[0].textContent, input.value);
    const shown = rows.filter((row) => !row.hidden).length;
    section.querySelector(".matches").textContent = input.value && `${shown} of ${rows.length}`;
  };
  const follow = () => {
    input.value = searchBox.value;
    filter();
  };
  input.addEventListener("input", filter);
  searchBox.addEventListener("input", follow);
  follow();
  for (const row of rows) row.cells[0].title = row.cells[0].textContent;
}
