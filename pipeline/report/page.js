const FIRST_ROWS = 20;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// A long table shows its first rows, and a button that says how many there are.
for (const table of all("table")) {
  const count = table.tBodies[0].rows.length;
  if (count <= FIRST_ROWS) continue;
  const button = document.createElement("button");
  button.textContent = `Showing ${FIRST_ROWS} of ${count.toLocaleString("en")} rows. Show all`;
  button.onclick = () => { table.classList.remove("folded"); button.remove(); };
  table.classList.add("folded");
  table.parentElement.after(button);
}

// A header sorts by its column: numbers by size, then text, then the empty cells.
for (const header of all("th:has(button)")) {
  header.onclick = () => {
    const table = header.closest("table"), body = table.tBodies[0];
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    const keyed = [...body.rows].map(row => {
      const text = row.cells[header.cellIndex].textContent.trim(), number = Number(text.split(/[ /]/)[0]);
      return { row, text, number, kind: text === "" || text === "-" ? 2 : Number.isNaN(number) ? 1 : 0 };
    });
    keyed.sort((a, b) => a.kind - b.kind || sign * (a.kind ? a.text.localeCompare(b.text) : a.number - b.number));
    body.append(...keyed.map(({ row }) => row));
    for (const other of all("th", table)) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    table.classList.add("sorted");
  };
}

// Beneath all the curves of a plot lies a wide unseen copy of each, which is easier to point at.
for (const curve of all("g[data-run]")) {
  const path = curve.querySelector(":scope > path");
  if (!path) continue;
  const target = path.cloneNode();
  target.removeAttribute("style");
  target.classList.add("target");
  Object.assign(target.dataset, curve.dataset);
  curve.parentNode.insertBefore(target, curve.parentNode.querySelector("g[data-run]"));
}

// Pointing at a curve or a row picks out both. A click keeps the run's id on the screen, to be copied.
const tip = document.querySelector("#tip");
let kept = null;
function pick(pointed) {
  for (const element of all(".picked, .picking")) element.classList.remove("picked", "picking");
  tip.hidden = !pointed;
  if (!pointed) return;
  const { row, run } = pointed.dataset;
  for (const element of all(`[data-row="${row}"]`)) {
    element.classList.add("picked");
    element.closest("svg")?.classList.add("picking");
  }
  tip.querySelector("span").textContent = document.querySelector(`tr[data-row="${row}"]`)?.dataset.label ?? "";
  tip.querySelector("code").textContent = run;
}
const pointedAt = event => event.target.closest("[data-run]");
for (const kind of ["pointerover", "focusin"]) document.addEventListener(kind, event => pick(pointedAt(event) ?? kept));
document.addEventListener("click", event => { if (!tip.contains(event.target)) pick(kept = pointedAt(event)); });
