"use strict";

const MISSING = 1023;
const MOST_SUGGESTIONS = 20;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

// A person's scores, then their consensus, its interval, the chance of high risk and the ensemble: two base-32 digits each.
function valuesOf(person) {
  const width = data.scores.length + 5;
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

// The address holds the person and the scores, so that a reload keeps them.
function chosen() {
  const address = new URLSearchParams(location.hash.slice(1));
  const labels = address.has("score") ? address.getAll("score") : data.headline;
  return { id: address.get("person") ?? data.ids[data.first], labels };
}

function choose(changes) {
  const { id, labels } = { ...chosen(), ...changes };
  const scores = (labels.length ? labels : [""]).map((label) => ["score", label]);
  history.replaceState(null, "", `#${new URLSearchParams([["person", id], ...scores])}`);
  show();
}

function showChoices(id, labels) {
  const same = ([, set]) => set.length === labels.length && set.every((label) => labels.includes(label));
  const kept = data.sets[byId("set").selectedIndex];
  if (!kept || !same(kept)) byId("set").value = data.sets.findIndex(same);
  for (const tick of byId("ticks").querySelectorAll("input")) tick.checked = labels.includes(tick.value);
  byId("person").value = id;
}

function show() {
  const { id, labels } = chosen();
  const person = data.ids.indexOf(id);
  showChoices(id, labels);
  byId("result").hidden = person < 0;
  byId("problem").textContent = person < 0 ? "Nobody here has that ID. The page holds held-out people who have every score." : "";
  if (person < 0) return;

  const values = valuesOf(person);
  const [consensus, low, high, chance, ensemble] = values.slice(data.scores.length);
  const scores = data.scores.map((score, at) => ({ ...score, value: values[at] })).filter(({ label }) => labels.includes(label));
  const counted = scores.map(({ value }) => value);
  const ancestry = data.ancestries[data.ancestryOf[person]];
  const above = counted.filter((value) => value >= data.cutoff).length;
  const count = counted.length
    ? `${above} of the ${counted.length} chosen score${counted.length > 1 ? "s" : ""} put${above === 1 ? "s" : ""} this person at or above percentile ${data.cutoff}.`
    : "No score is chosen.";
  const meaning = low === null
    ? `There is no interval for their true genetic value (${ancestry.note}). The range of the scores understates the error.`
    : `From the consensus, the chance that their true genetic value reaches percentile ${data.cutoff} is ${chance < 0.1 ? "under 0.1" : chance.toFixed(1)}%.${ancestry.note ? ` Note: ${ancestry.note}.` : ""}`;

  byId("name").textContent = id + (ancestry.name === "unassigned" ? "" : ` (${ancestry.name})`);
  byId("verdict").textContent = `${count} ${meaning}`;
  byId("summary").replaceChildren(
    ...(consensus === null ? [] : [row("Consensus of the headline scores", null, consensus)]),
    ...(low === null ? [] : [row("True genetic value, 95% interval", null, low, high)]),
    ...(ensemble === null ? [] : [row("Ensemble", null, ensemble)]),
    ...(counted.length < 2 ? [] : [row("Range of the chosen scores", null, Math.min(...counted), Math.max(...counted))]),
  );
  byId("scores").replaceChildren(
    ...scores.map(({ label, name, year, value }) => row(name, year, value, null, data.headline.includes(label) ? "" : "aside")),
  );
}

// Another trait has other scores, and another cohort other people.
for (const [key, other] of [["trait", "cohort"], ["cohort", "trait"]]) {
  const names = [...new Set(data.pages.map((page) => page[key]))];
  byId(key).append(...names.map((name) => new Option(name, name, name === data[key])));
  addEventListener("pageshow", () => (byId(key).value = data[key]));
  byId(key).addEventListener("change", ({ target }) => {
    const pages = data.pages.filter((page) => page[key] === target.value);
    const page = pages.find((each) => each[other] === data[other]) ?? pages[0];
    const kept = page.cohort === data.cohort ? [["person", chosen().id]] : [];
    if (page.trait === data.trait) kept.push(...[...new URLSearchParams(location.hash.slice(1))].filter(([name]) => name === "score"));
    location.href = `${page.file}#${new URLSearchParams(kept)}`;
  });
}

byId("set").append(
  ...data.sets.map(([name, labels], at) => new Option(`${name} (${labels.length})`, at)),
  element("option", { value: -1, disabled: true }, "your own choice"),
);
byId("set").addEventListener("change", ({ target }) => choose({ labels: data.sets[target.value][1] }));
byId("ticks").append(...data.scores.map(({ label, name }) => element("label", {}, element("input", { type: "checkbox", value: label }), name)));
byId("ticks").addEventListener("change", () => choose({ labels: [...byId("ticks").querySelectorAll(":checked")].map((tick) => tick.value) }));

byId("picker").addEventListener("submit", (event) => {
  event.preventDefault();
  choose({ id: byId("person").value.trim() });
});

byId("person").addEventListener("input", ({ target }) => {
  const matches = data.ids.filter((id) => id.startsWith(target.value)).slice(0, MOST_SUGGESTIONS);
  byId("suggestions").replaceChildren(...matches.map((value) => element("option", { value })));
});

byId("random").addEventListener("click", () => choose({ id: data.ids[Math.floor(Math.random() * data.ids.length)] }));
addEventListener("hashchange", show);
document.body.style.setProperty("--cutoff", `${data.cutoff}%`);
show();
