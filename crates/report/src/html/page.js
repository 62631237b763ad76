// @ts-check
// The page is complete without this script, which adds sorting, choosing cases, and tabs.
"use strict";

const COLOURS = ["k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7"];
const collator = new Intl.Collator("en", { numeric: true });

/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));

/** Sorts by a column. Cells without a figure go last in both directions.
 * @param {HTMLElement} head */
function sort(head) {
  const table = head.closest("table");
  if (!table || !(head instanceof HTMLTableCellElement)) return;
  const direction = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of all("th", table)) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const rows = Array.from(table.tBodies[0].rows, (row) => {
    const cell = row.cells[head.cellIndex];
    return { row, figure: Number(cell.dataset.n), text: cell.textContent ?? "" };
  });
  rows.sort((a, b) =>
    Number(isNaN(a.figure)) - Number(isNaN(b.figure)) ||
    direction * (isNaN(a.figure) ? collator.compare(a.text, b.text) : a.figure - b.figure));
  table.tBodies[0].append(...rows.map(({ row }) => row));
}

/** Gives a case a free colour, or takes its colour away. With none free, it takes the last.
 * @param {string} id the class of the case's row, name and lines */
function toggle(id) {
  const colour = COLOURS.find((k) => all(`.${id}.${k}`).length > 0);
  const next = colour ?? COLOURS.find((k) => all(`#key .${k}`).length === 0) ?? COLOURS[7];
  for (const element of all(`#cases .${next}, #lines .${next}`)) element.classList.remove(next);
  if (colour) return;
  for (const element of all(`.${id}`)) {
    element.classList.add(next);
    if (element instanceof SVGPathElement) element.parentNode?.append(element);
  }
}

/** Singles out the case under the pointer, and names it if that is on a line.
 * @param {MouseEvent} event @param {HTMLElement} tip */
function point(event, tip) {
  const target = event.target instanceof Element ? event.target.closest("path, #key li") : null;
  const id = target?.classList[0];
  for (const element of all(".lit")) element.classList.remove("lit");
  for (const element of id ? all(`#lines .${id}`) : []) element.classList.add("lit");
  all("#lines")[0].classList.toggle("single", Boolean(id));
  tip.hidden = !(target instanceof SVGPathElement);
  tip.textContent = id ? all(`#key .${id}`)[0].textContent : "";
  tip.style.cssText = `left:${Math.max(0, event.clientX - 80)}px;top:${event.clientY - 36}px`;
}

/** @param {number} chosen */
function showTab(chosen) {
  all(".tabs button").forEach((tab, i) => tab.setAttribute("aria-pressed", String(i === chosen)));
  all(".tab").forEach((panel, i) => (panel.hidden = i !== chosen));
}

document.body.classList.add("js");
for (const head of all("th")) head.onclick = () => sort(head);
all(".tabs button").forEach((tab, i) => (tab.onclick = () => showTab(i)));
showTab(0);

const names = all("#key li");
if (names.length > 0) {
  all("#cases tbody tr").forEach((row, i) => {
    row.className = names[i].className;
    row.tabIndex = 0;
    row.onclick = () => toggle(row.classList[0]);
    row.onkeydown = (event) => {
      if (event.key === "Enter") row.click();
    };
  });
  const tip = Object.assign(document.createElement("div"), { id: "tip", hidden: true });
  document.body.append(tip);
  document.body.onmouseover = (event) => point(event, tip);
}
