"use strict";

// Opens a table whole, to sort and filter. A column is {name, heading, numeric, links, cells}, and its cells are text.

const ROWS_AT_ONCE = 100;
const MOST_CHOICES = 60;
const ALWAYS_FILTERED = ["trait", "cohort", "group", "ancestry"];
const alphabetically = new Intl.Collator("en", { numeric: true }).compare;

function loadPart(src) {
  return new Promise((resolve, reject) => {
    const script = element("script", { src, onload: () => resolve(script.columns), onerror: () => reject(src) });
    document.head.append(script);
  });
}

// Several stages may add rows to one table, and not all with the same columns.
async function loadColumns(scripts) {
  const parts = await Promise.all(scripts.map(loadPart));
  const columns = [...new Map(parts.flat().map((column) => [column.name, column])).values()];
  const cellsOf = (part, name) => {
    const column = part.find((each) => each.name === name);
    return column ? column.rows.map((at) => column.texts[at]) : part[0].rows.map(() => "");
  };
  return columns.map((column) => ({ ...column, cells: parts.flatMap((part) => cellsOf(part, column.name)) }));
}

function shownColumns(table) {
  return [...table.tHead.rows[0].cells].map((cell, at) => ({
    name: cell.textContent.toLowerCase(),
    heading: cell.textContent,
    numeric: cell.style.textAlign === "right",
    cells: [...table.tBodies[0].rows].map((row) => row.cells[at].textContent),
  }));
}

// A number is the first in its cell, such as an estimate before its interval. Blanks come last either way.
function sorted(rows, column, descending) {
  const number = (text) => parseFloat(text.replace(/[,≤]/g, "").replace(/∞|inf/, "Infinity"));
  const keys = column.numeric ? column.cells.map(number) : column.cells;
  const blank = (row) => keys[row] === "" || Number.isNaN(keys[row]);
  const order = column.numeric ? (a, b) => (a > b) - (a < b) : alphabetically;
  return rows.sort((a, b) => blank(a) - blank(b) || (descending ? -1 : 1) * order(keys[a], keys[b]));
}

function cellOf(column, row) {
  const text = column.cells[row];
  const cell = element("td", {}, column.links && text ? element("a", { href: `../${text}`, download: "" }, text) : text);
  cell.style.textAlign = column.numeric ? "right" : "left";
  cell.toggleAttribute("data-long", !column.numeric && text.length > 24);
  if (!text) cell.replaceChildren();
  return cell;
}

function filtersOf(columns) {
  const labelled = (words, control) => element("label", {}, words, control);
  const choice = (name, options) => element("select", { name }, ...options.map(([text, value]) => new Option(text, value)));
  const filters = columns.flatMap((column) => {
    const values = [...new Set(column.cells)].filter(Boolean).sort(alphabetically);
    const repeats = !column.numeric && values.length <= Math.min(MOST_CHOICES, column.cells.length / 2);
    const useful = values.length > 1 && column.name !== "note" && (repeats || ALWAYS_FILTERED.includes(column.name));
    return useful ? [labelled(column.heading, choice(column.name, [["(any)", ""], ...values.map((each) => [each, each])]))] : [];
  });
  const orders = columns.flatMap(({ name, heading }) => [[`${heading} ▲`, `+${name}`], [`${heading} ▼`, `-${name}`]]);
  return element(
    "form",
    { className: "filters", onsubmit: (event) => event.preventDefault() },
    ...filters,
    labelled("Search", element("input", { type: "search", name: "search" })),
    labelled("Sort by", choice("sort", [["(as written)", ""], ...orders])),
  );
}

function showWhole(figure, columns, chosen) {
  const form = filtersOf(columns);
  const controls = Object.fromEntries([...form.elements].map((control) => [control.name, control]));
  const [count, body] = [element("p", { className: "count", role: "status" }), element("tbody", {})];
  const more = element("button", { type: "button", onclick: () => draw(2 * body.rows.length) }, "Show more rows");
  const headings = columns.map(({ name, heading, numeric }) => {
    const sort = () => {
      controls.sort.value = (controls.sort.value === `+${name}` ? "-" : "+") + name;
      draw();
    };
    const cell = element("th", { scope: "col" }, element("button", { type: "button", onclick: sort }, heading));
    cell.style.textAlign = numeric ? "right" : "left";
    return cell;
  });

  function draw(most = ROWS_AT_ONCE) {
    const [order, words] = [controls.sort.value, controls.search.value.toLowerCase()];
    const filtered = columns.filter(({ name }) => controls[name]?.value);
    let rows = [...columns[0].cells.keys()];
    rows = rows.filter((row) => filtered.every(({ name, cells }) => cells[row] === controls[name].value));
    rows = rows.filter((row) => !words || columns.some(({ cells }) => cells[row].toLowerCase().includes(words)));
    const by = columns.findIndex(({ name }) => name === order.slice(1));
    if (by >= 0) rows = sorted(rows, columns[by], order[0] === "-");
    headings.forEach((cell, at) => (cell.ariaSort = at !== by ? null : order[0] === "-" ? "descending" : "ascending"));
    body.replaceChildren(...rows.slice(0, most).map((row) => element("tr", {}, ...columns.map((each) => cellOf(each, row)))));
    const [shown, matching, all] = [body.rows.length, rows.length, columns[0].cells.length].map((n) => n.toLocaleString("en"));
    count.textContent = `${matching} of ${all} rows${rows.length > most ? `; the first ${shown} are shown` : ""}.`;
    more.hidden = rows.length <= most;
    const choices = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    if (figure.id) history.replaceState(null, "", `#${figure.id}${choices.size ? "?" : ""}${choices}`);
    fit(figure);
  }

  const notes = figure.dataset.scripts ? [] : figure.querySelectorAll("tfoot");
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body, ...notes);
  for (const [name, value] of chosen) if (controls[name]) controls[name].value = value;
  form.oninput = () => draw();
  figure.querySelector(".scroll")?.remove();
  figure.querySelector(".links").before(form, count, element("div", { className: "scroll" }, table));
  figure.querySelector(".links .open").replaceWith(more);
  draw();
}

async function openTable(figure, chosen = []) {
  if (figure.matches(".opened")) return;
  figure.classList.add("opened");
  const scripts = figure.dataset.scripts?.split(" ");
  try {
    showWhole(figure, scripts ? await loadColumns(scripts) : shownColumns(figure.querySelector("table")), chosen);
  } catch (missing) {
    if (missing instanceof Error) throw missing;
    figure.querySelector(".links .open").replaceWith(`The rows are in report/${missing}, which is missing.`);
  }
}

for (const figure of document.querySelectorAll("figure.table")) {
  const shown = figure.querySelector("tbody")?.rows.length ?? 0;
  const rows = Number(figure.dataset.rows ?? shown);
  const words = rows > shown ? `Open ${rows === 1 ? "its row" : `all ${rows.toLocaleString("en")} rows`}` : "Sort and filter";
  const opener = element("button", { type: "button", className: "open", onclick: () => openTable(figure) }, words);
  if (rows > shown || rows > 3) figure.querySelector(".links").prepend(opener);
  if (rows > shown) figure.closest("details.numbers")?.addEventListener("toggle", () => openTable(figure));
}

// An address such as tables.html#performance?trait=chd&group=AFR opens that table on those rows.
async function openLinked() {
  const [name, choices] = location.hash.slice(1).split("?");
  const figure = document.getElementById(name);
  if (!figure?.matches("figure.table")) return;
  if (figure.matches(".opened")) return location.reload();
  await openTable(figure, new URLSearchParams(choices));
  figure.scrollIntoView();
}

addEventListener("hashchange", openLinked);
openLinked();
