// Draws /status and /previews once a second. Names from the pipeline only ever become text nodes.
"use strict";

// What is chosen stands in the page's address, so that a link shows the same.
const choice = Object.fromEntries(["antenna", "with", "product"].map((key) => [key, new URLSearchParams(location.search).get(key) ?? ""]));
const query = () => new URLSearchParams(Object.entries(choice).filter(([, name]) => name !== "")).toString();
// They last from one refresh to the next, so that a click or a scroll is not lost.
const figures = new Map();

function add(parent, tag, attributes = {}, text = "") {
  const inSvg = tag === "svg" || parent instanceof SVGElement;
  const node = inSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function emptied(id) {
  const node = document.getElementById(id);
  node.replaceChildren();
  return node;
}

function si(value, unit) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log10(value) / 3)));
  return `${(value / 1000 ** power).toPrecision(3)} ${["", "k", "M", "G", "T"][power]}${unit}`;
}

const percent = (share) => `${Math.round(100 * share)}%`;

function bar(svg, x, y, width, share, kind) {
  add(svg, "rect", { x, y, width, height: 5, class: "track" });
  add(svg, "rect", { x, y, width: width * Math.min(1, share), height: 5, class: kind });
}

// A block stands one column after the last of those that it reads.
function drawGraph(status, before) {
  const [width, height, gap] = [150, 88, 64];
  const places = new Map();
  const rows = [];
  for (const block of status.blocks) {
    const feeds = status.rings.filter((ring) => ring.readers.includes(block.name));
    const column = Math.max(0, ...feeds.map((ring) => places.get(ring.writer).column + 1));
    rows[column] = (rows[column] ?? 0) + 1;
    places.set(block.name, { column, x: 2 + column * (width + gap), y: 2 + (rows[column] - 1) * (height + 12) });
  }
  const svg = add(emptied("graph"), "svg", { width: rows.length * (width + gap) - gap + 4, height: Math.max(...rows) * (height + 12) });
  for (const ring of status.rings.filter((each) => each.readers.length > 0)) {
    const [x, y] = [places.get(ring.writer).x + width, places.get(ring.writer).y + height / 2];
    for (const to of ring.readers.map((name) => places.get(name))) {
      add(svg, "path", { d: `M${x},${y} H${x + gap - 10} V${to.y + height / 2} H${to.x}`, class: "link" });
    }
    bar(svg, x + 6, y - 11, gap - 22, ring.fill, "fill");
    add(svg, "text", { x: x + 6, y: y - 16 }, percent(ring.fill));
  }
  const seconds = Math.max(1e-9, status.elapsed_s - (before?.elapsed_s ?? 0));
  status.blocks.forEach((block, index) => {
    const recent = (key) => Math.max(0, block[key] - (before?.blocks[index]?.[key] ?? 0)) / seconds;
    const { x, y } = places.get(block.name);
    const box = add(svg, "svg", { x: x - 1, y: y - 1, width: width + 2, height: height + 2 });
    const counters = Object.entries(block.counters).map(([name, count]) => `${name}: ${count}`);
    add(box, "title", {}, [block.name, block.activity, ...counters].join("\n"));
    const marks = `${block.inserted ? "inserted" : ""} ${block.name === status.bottleneck ? "bottleneck" : ""}`;
    add(box, "rect", { x: 1, y: 1, width, height, rx: 6, class: `block ${marks}` });
    add(box, "text", { x: 10, y: 19, class: "name" }, block.name);
    add(box, "text", { x: 10, y: 35 }, `${block.device}, ${si(recent("bytes"), "B/s")}`);
    add(box, "text", { x: 10, y: 50 }, `${(100 * block.missing_fraction).toFixed(2)}% missing`);
    add(box, "text", { x: 10, y: 65 }, `${percent(recent("busy_s"))} load${block.skipped_frames ? ", skipping" : ""}`);
    bar(box, 10, 73, width - 18, recent("busy_s"), "load");
  });
}

function choose(changes) {
  Object.assign(choice, changes);
  history.replaceState(null, "", query() ? `?${query()}` : location.pathname);
  refreshPlots(20);
}

function offer(key, names, unchosen) {
  const menu = document.getElementById(key);
  const values = [...new Set(["", ...names, choice[key]])];
  menu.parentNode.hidden = values.length === 1;
  if (values.join("\n") !== [...menu.options].map((option) => option.value).join("\n")) {
    menu.replaceChildren(...values.map((name) => new Option(name || unchosen, name)));
  }
  if (menu.value !== choice[key]) menu.value = choice[key];
  menu.onchange = () => choose({ [key]: menu.value });
}

function figureFor(plot, kind, title, note) {
  const key = `${kind} ${plot.stream}`;
  if (!figures.has(key)) {
    const figure = add(document.getElementById("plots"), "figure", { "data-kind": kind });
    const small = add(add(figure, "figcaption", {}, title), "small");
    figures.set(key, { small, body: add(figure, kind in KINDS ? "canvas" : "div"), pointed: add(figure, "small") });
  }
  figures.get(key).small.textContent = [plot.stream, plot.product, note].filter(Boolean).join(", ");
  return figures.get(key);
}

function drawPlot(plot) {
  const [title, draw, convert] = KINDS[plot.kind];
  const hasData = plot.values.length > 0;
  // A plot that a new choice does not concern stays as it is until its next frame.
  const subject = JSON.stringify([plot.labels, plot.product]);
  if (!hasData && figures.get(`${plot.kind} ${plot.stream}`)?.body.subject === subject) return;
  const { body, pointed } = figureFor(plot, plot.kind, title, hasData ? plot.time : plot.note || "waiting for a frame");
  body.subject = hasData ? subject : null;
  if (!hasData) body.getContext("2d").clearRect(0, 0, body.width, body.height);
  const under = hasData ? draw(body, plot, convert) : () => null;
  body.onmousemove = (event) => (pointed.textContent = under(event.offsetX, event.offsetY)?.text ?? "");
  body.onmouseleave = () => (pointed.textContent = "");
  body.onclick = (event) => choose(under(event.offsetX, event.offsetY)?.choice);
}

// A tile for each antenna, with a part for each of its records.
function drawStates(plot, records) {
  const antennas = new Map();
  for (const record of records) antennas.set(record.antenna, [...(antennas.get(record.antenna) ?? []), record]);
  const faults = new Map();
  for (const [name, own] of antennas) {
    for (const state of new Set(own.map((record) => record.state))) faults.set(state, [...(faults.get(state) ?? []), name]);
  }
  faults.delete("good");
  const { body, pointed } = figureFor(plot, "states", "Antennas", plot.time);
  const summary = [...faults].map(([state, names]) => `${state}: ${names.slice(0, 20).join(" ")}${names.length > 20 ? ` and ${names.length - 20} more` : ""}`);
  pointed.textContent = summary.join("; ") || `All ${antennas.size} are good`;
  const shape = JSON.stringify(records.map((record) => [record.antenna, record.pol]));
  if (body.shape !== shape) {
    Object.assign(body, { shape }).replaceChildren();
    for (const [name, own] of antennas) {
      const tile = add(body, "button", { value: name }, name);
      own.forEach((record) => add(tile, "i", {}, record.pol ?? ""));
      tile.onclick = () => choose({ antenna: name, with: "" });
    }
  }
  for (const tile of body.children) {
    const own = antennas.get(tile.value);
    own.forEach((record, n) => (tile.children[n].dataset.state = record.state));
    tile.title = own.map((record) => plot.labels.slice(1).map((label) => `${label} ${record[label]}`).join(", ")).join("\n");
    tile.setAttribute("aria-pressed", tile.value === choice.antenna || tile.value === choice.with);
  }
}

function drawRecords(plot) {
  const records = [];
  for (let first = 0; first < plot.values.length; first += plot.width) {
    records.push(Object.fromEntries(plot.labels.map((label, column) => [label, plot.values[first + column]])));
  }
  const ofAntennas = plot.labels.includes("antenna");
  if (ofAntennas && plot.labels.includes("state") && plot.latest > 0) drawStates(plot, records.slice(-plot.latest));
  const wanted = (record) => !ofAntennas || choice.antenna + choice.with === "" || [choice.antenna, choice.with].includes(record.antenna);
  // The newest time is first, and the records of one time keep their order.
  const rows = records.filter(wanted).sort((a, b) => (a.time < b.time) - (a.time > b.time));
  const { body } = figureFor(plot, "records", "Latest records", `${plot.total} so far`);
  const table = document.createElement("table");
  const header = add(table, "tr");
  plot.labels.forEach((label, column) => add(header, "th", {}, plot.units[column] ? `${label} (${plot.units[column]})` : label));
  for (const record of rows) {
    const row = add(table, "tr");
    plot.labels.forEach((label) => add(row, "td", {}, record[label]));
  }
  const scrolled = body.scrollTop;
  body.replaceChildren(table);
  body.scrollTop = scrolled;
}

// After a new choice it asks more often, at most `eager` times, until every plot has its frame.
let plotsTimer;
let plotsAsked = 0;
async function refreshPlots(eager) {
  clearTimeout(plotsTimer);
  const own = ++plotsAsked;
  let waits = false;
  try {
    const plots = await (await fetch(`previews?${query()}`)).json();
    if (own !== plotsAsked) return;
    const antennas = plots.flatMap((plot) => plot.antennas ?? []);
    offer("antenna", antennas, "any");
    offer("with", antennas, "any");
    offer("product", plots.flatMap((plot) => plot.products ?? []), "first");
    plots.forEach((plot) => (plot.kind === "records" ? drawRecords : drawPlot)(plot));
    waits = plots.some((plot) => plot.values.length === 0 && plot.note === "");
  } catch (error) {
    console.error(error);
  }
  if (own === plotsAsked) plotsTimer = setTimeout(refreshPlots, waits && eager > 0 ? 250 : 1000, eager - 1);
}

function showState(text, bad) {
  Object.assign(document.getElementById("state"), { textContent: text, className: bad ? "bad" : "" });
}

async function refresh(before) {
  let status = before;
  try {
    status = await (await fetch("status")).json();
    document.title = `${status.name} – Fringe`;
    document.getElementById("name").textContent = status.name;
    document.getElementById("bottleneck").textContent = status.bottleneck ? `Bottleneck: ${status.bottleneck}` : "";
    const problem = status.error ?? status.stall;
    showState(problem ?? `${status.status} for ${Math.round(status.elapsed_s)} s; ${status.stream_s.toFixed(1)} s of data`, problem);
    const warnings = emptied("warnings");
    for (const block of status.blocks) block.warnings.forEach((text) => add(warnings, "li", {}, `${block.name}: ${text}`));
    drawGraph(status, before);
  } catch (error) {
    showState(`The pipeline does not answer (${error.message})`, true);
  }
  setTimeout(refresh, 1000, status);
}

refresh();
refreshPlots(20);
