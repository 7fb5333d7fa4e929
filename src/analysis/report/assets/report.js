"use strict";

const button = document.getElementById("show-code");
function showCode(shown) {
  for (const cell of document.querySelectorAll("details.code")) [cell.open, cell.hidden] = [shown, !shown];
  button.textContent = shown ? "Hide the code" : "Show the code";
  button.onclick = () => showCode(!shown);
  button.hidden = false;
}
if (button) showCode(false);

const narrow = matchMedia("(max-width: 60rem)");
const fitContents = () => (document.getElementById("contents").open = !narrow.matches);
narrow.addEventListener("change", fitContents);
fitContents();

// From a disk, a browser ignores `download` and would show the notebook's JSON.
if (location.protocol !== "file:") document.getElementById("download-notebook")?.removeAttribute("hidden");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// On a phone, a figure's panels stand one under the other. Each piece is cut from the image, and put in its new place.
function stack(picture) {
  const [image, pieces] = [picture.querySelector("img"), JSON.parse(picture.dataset.pieces ?? "[]")];
  if (!pieces.length) return;
  const width = Math.max(...pieces.map(([, , across, , left]) => left + across));
  const height = Math.max(...pieces.map(([, , , down, , top]) => top + down));
  const canvas = element("canvas", { width, height, role: "img", ariaLabel: image.alt });
  const draw = () => {
    const context = canvas.getContext("2d");
    for (const [x, y, across, down, left, top] of pieces) context.drawImage(image, x, y, across, down, left, top, across, down);
  };
  if (image.complete) draw();
  else image.addEventListener("load", draw);
  image.before(canvas);
}

for (const picture of document.querySelectorAll(".picture")) {
  stack(picture);
  const toggle = element("button", { type: "button", className: "enlarge" }, "Enlarge");
  toggle.onclick = () => (toggle.textContent = picture.classList.toggle("enlarged") ? "Fit" : "Enlarge");
  picture.parentElement.querySelector(".links").prepend(toggle);
}

const PRINTED_WIDTH = 675; // pixels between the margins of A4
const SMALLEST_PRINT = 0.68;
const SMALLEST_ON_SCREEN = 0.88;
const UNBROKEN = /[^\s-]{25}/;
let printing = false;

// Nothing may be cut off. A table that is too wide puts each interval on a second line, then shrinks a little, as a
// formula does, and then turns into cards.
// Only on a wide screen does a table scroll instead, as columns are easier to compare.
function fit(root = document) {
  const room = (each) => (printing ? PRINTED_WIDTH : each.parentElement.clientWidth);
  const tables = [...root.querySelectorAll(".scroll > table")];
  const formulas = [...root.querySelectorAll(".math.block > math")];
  for (const each of [...tables, ...formulas]) {
    each.classList.remove("cards", "tight");
    each.style.cssText = "width: min-content";
  }
  for (const table of tables) {
    const headings = [...table.querySelectorAll("th")].map((cell) => cell.textContent);
    for (const cell of table.querySelectorAll("tbody td:not([colspan])")) {
      cell.dataset.heading = headings[cell.cellIndex];
      cell.toggleAttribute("data-unbroken", UNBROKEN.test(cell.textContent));
      if (cell.style.textAlign === "right") cell.textContent = cell.textContent.replace(" (", "\n(");
    }
  }
  const scale = (each) => Math.min(1, (0.97 * room(each)) / each.getBoundingClientRect().width || 1);
  for (const table of tables.filter((each) => scale(each) < 1)) table.classList.add("tight");
  const scales = new Map([...tables, ...formulas].map((each) => [each, scale(each)]));
  for (const [each, size] of scales) {
    const tooWide = each.matches("table") && size < (printing ? SMALLEST_PRINT : SMALLEST_ON_SCREEN);
    each.style.cssText = tooWide || size === 1 ? "" : `zoom: ${size}`;
    each.classList.toggle("cards", tooWide && (printing || narrow.matches));
  }
}

function refit(forPrint) {
  printing = forPrint;
  fit();
}

addEventListener("beforeprint", () => refit(true));
addEventListener("afterprint", () => refit(false));
let fittedWidth = innerWidth; // a phone changes its height as it scrolls, which needs no new fit
addEventListener("resize", () => {
  if (fittedWidth !== innerWidth) fit();
  fittedWidth = innerWidth;
});
document.addEventListener("toggle", ({ target }) => target.matches(".solution, .numbers") && fit(target), true);
fit();
