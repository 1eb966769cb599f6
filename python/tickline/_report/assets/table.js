
// Sorts, searches and changes the unit of the table that the page came with.

const LEAST_TIME_WIDTH = 9;  // in characters

class NameTable {
  constructor(section) {
    this.section = section;
    this.body = section.querySelector("tbody");
    this.rows = [...this.body.rows];
    this.headers = [...section.querySelectorAll("th")];
    this.shown = { unit: "auto", sort: "Self true", search: "" };
    this.headers.forEach((header, column) => header.addEventListener("click", () => {
      const was = header.getAttribute("aria-sort");
      const descending = was ? was === "ascending" : this.isNumeric(column);
      change({ sort: { column: header.textContent, descending } });
    }));
    onSwitch(section.querySelector(".switch"), (unit) => change({ unit }));
  }

  isNumeric(column) { return "v" in this.rows[0].cells[column].dataset; }

  update() {
    const was = this.shown, { column, descending } = state.sort;
    this.shown = { unit: state.unit, sort: `${column} ${descending}`, search: searchKey() };
    if (this.shown.unit !== was.unit) this.convert(state.unit);
    if (this.shown.sort !== was.sort) this.sort(column, descending);
    if (this.shown.search !== was.search) this.filter();
    if (this.shown.sort !== was.sort || this.shown.search !== was.search) {
      this.section.querySelector(".scroll").scrollTop = 0;
    }
  }

  convert(unit) {
    press(this.section.querySelector(".switch"), (each) => each === unit);
    let longest = LEAST_TIME_WIDTH;
    for (const cell of this.body.querySelectorAll(".t")) {
      const ns = Number(cell.dataset.v);
      cell.textContent = unit in UNITS ? formatInUnit(ns, unit) : formatTime(ns);
      longest = Math.max(longest, cell.textContent.length);
    }
    this.body.parentElement.style.setProperty("--time", longest);
  }

  // A rank without a device lacks some columns, and then keeps the order that it has.
  sort(title, descending) {
    const column = this.headers.findIndex((header) => header.textContent === title);
    if (column < 0) return;
    for (const header of this.headers) header.removeAttribute("aria-sort");
    this.headers[column].setAttribute("aria-sort", descending ? "descending" : "ascending");
    const compare = this.isNumeric(column)
      ? (a, b) => a.dataset.v - b.dataset.v
      : (a, b) => a.textContent.localeCompare(b.textContent);
    this.rows.sort((a, b) => (descending ? -1 : 1) * compare(a.cells[column], b.cells[column]));
    this.body.append(...this.rows);
  }

  // A partial row's cell has a mark before the name, so it has the bare name beside that.
  filter() {
    const isSought = matcher();
    for (const row of this.rows) row.hidden = !isSought(row.dataset.name ?? row.cells[0].textContent);
    const count = this.rows.filter((row) => !row.hidden).length.toLocaleString("en");
    this.section.querySelector(".matches").textContent = searchKey() && `${count} of ${counted(this.rows.length, "name")}`;
  }
}
