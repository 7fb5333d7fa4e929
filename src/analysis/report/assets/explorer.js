"use strict";

const MISSING = 1023;
const MOST_SUGGESTIONS = 20;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

// A person's scores, then their consensus, its interval and the chance of high risk: two base-32 digits each.
function valuesOf(person) {
  const width = data.scores.length + 4;
  return data.values.substr(2 * width * person, 2 * width).match(/../g).map((digits) => {
    const tenths = parseInt(digits, 32);
    return tenths === MISSING ? null : tenths / 10;
  });
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function row(name, year, low, high = null, className = "") {
  const mark = element("span", { className: high === null ? "dot" : "span" });
  mark.style.left = `${low}%`;
  if (high !== null) mark.style.width = `${high - low}%`;
  const figure = high === null ? low.toFixed(1) : `${low.toFixed(1)} to ${high.toFixed(1)}`;
  const cells = [year ?? "", figure, element("div", { className: "track" }, mark)];
  return element("tr", { className }, element("th", { scope: "row" }, name), ...cells.map((cell) => element("td", {}, cell)));
}

function show(person) {
  const values = valuesOf(person);
  const [consensus, low, high, chance] = values.slice(data.scores.length);
  const counted = values.filter((_, at) => data.scores[at]?.headline);
  const ancestry = data.ancestries[data.ancestryOf[person]];
  const above = counted.filter((value) => value >= data.cutoff).length;
  const meaning = low === null
    ? `There is no interval for their true genetic value (${ancestry.note}). The range of the scores understates the error.`
    : `The chance that their true genetic value is that high is ${chance < 0.1 ? "under 0.1" : chance.toFixed(1)}%.${ancestry.note ? ` Note: ${ancestry.note}.` : ""}`;

  byId("person").value = data.ids[person];
  byId("problem").textContent = "";
  byId("name").textContent = data.ids[person] + (ancestry.name === "unassigned" ? "" : ` (${ancestry.name})`);
  byId("verdict").textContent = `${above} of ${counted.length} scores put this person at or above percentile ${data.cutoff}. ${meaning}`;
  byId("summary").replaceChildren(
    ...(consensus === null ? [] : [row("Consensus", null, consensus)]),
    ...(low === null ? [] : [row("True genetic value, 95% interval", null, low, high)]),
    row("Range of the scores", null, Math.min(...counted), Math.max(...counted)),
  );
  byId("scores").replaceChildren(
    ...data.scores.map((score, at) => row(score.name, score.year, values[at], null, score.headline ? "" : "aside")),
  );
}

byId("picker").addEventListener("submit", (event) => {
  event.preventDefault();
  const person = data.ids.indexOf(byId("person").value.trim());
  if (person < 0) byId("problem").textContent = "Nobody here has that ID. The page holds held-out people who have every score.";
  else show(person);
});

byId("person").addEventListener("input", ({ target }) => {
  const matches = data.ids.filter((id) => id.startsWith(target.value)).slice(0, MOST_SUGGESTIONS);
  byId("suggestions").replaceChildren(...matches.map((value) => element("option", { value })));
});

byId("random").addEventListener("click", () => show(Math.floor(Math.random() * data.ids.length)));
document.body.style.setProperty("--cutoff", `${data.cutoff}%`);
show(data.first);
