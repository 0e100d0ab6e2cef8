// The explorer. Every string from the data goes in as a text node, never as markup.
"use strict";
const { runs, colours } = JSON.parse(document.getElementById("data").textContent);
const $ = (id) => document.getElementById(id);
const state = { run: runs[0], topic: 0, agent: 0, frame: 0, timer: null };
const PLOT = { left: 36, right: 450, top: 14, bottom: 364, bars: 462, barWidth: 74 };
const INK = "#1c2330";
const MOST_LINES = 500;

function make(tag, attributes = {}, ...children) {
  const drawn = ["line", "circle", "path", "rect", "text", "title"].includes(tag);
  const node = drawn ? document.createElementNS($("network").namespaceURI, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "click") node.addEventListener("click", value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

function colour(opinion) {
  if (opinion === null) return "#ffffff";
  const place = opinion * (colours.length - 1);
  const low = Math.min(Math.floor(place), colours.length - 2);
  const part = (hex, at) => parseInt(hex.slice(at, at + 2), 16);
  const mixed = [1, 3, 5].map((at) => part(colours[low], at) + (part(colours[low + 1], at) - part(colours[low], at)) * (place - low));
  return `rgb(${mixed.map(Math.round)})`;
}

const fixed = (value, digits = 2) => (value === null ? "–" : value.toFixed(digits));
const opinionAt = (frame, agent) => state.run.opinions[frame][state.topic][agent];
const x = (frame) => PLOT.left + ((PLOT.right - PLOT.left) * frame) / Math.max(state.run.rounds.length - 1, 1);
const y = (opinion) => PLOT.bottom - (PLOT.bottom - PLOT.top) * opinion;

function choose(changes) {
  Object.assign(state, changes);
  draw();
}

function drawNetwork() {
  const { agents, edges, names } = state.run;
  const places = agents.map(({ at }) => [20 + 400 * at[0], 20 + 360 * at[1]]);
  const radius = Math.max(5, Math.min(14, 52 / Math.sqrt(agents.length)));
  const route = (some) => some.map(([from, to]) => `M${places[from]}L${places[to]}`).join("");
  $("network").replaceChildren(
    make("path", { d: route(edges), stroke: "#8f98a8", "stroke-opacity": edges.length > 300 ? 0.25 : 0.45, fill: "none" }),
    make("path", { d: route(edges.filter(([, to]) => to === state.agent)), stroke: INK, "stroke-opacity": 0.6, fill: "none" }),
    ...places.map(([cx, cy], agent) => {
      const opinion = opinionAt(state.frame, agent);
      const chosen = agent === state.agent;
      const stroke = chosen ? INK : opinion === null ? "#8f98a8" : "#fff";
      const look = { cx, cy, r: radius, fill: colour(opinion), stroke, "stroke-width": chosen ? 3 : 1.5 };
      return make("circle", { ...look, click: () => choose({ agent }) }, make("title", {}, `Agent ${names[agent]}: ${fixed(opinion)}`));
    }),
  );
}

function drawPaths() {
  const { agents, rounds, counts } = state.run;
  const trace = (agent) => rounds.map((_, frame) => {
    const opinion = opinionAt(frame, agent);
    const joined = frame > 0 && opinionAt(frame - 1, agent) !== null;
    return opinion === null ? "" : `${joined ? "L" : "M"}${x(frame).toFixed(1)},${y(opinion).toFixed(1)}`;
  }).join("");
  const bins = counts[state.frame][state.topic];
  const height = (PLOT.bottom - PLOT.top) / bins.length;
  const thin = agents.length > 40;
  const now = opinionAt(state.frame, state.agent);
  const last = rounds.length - 1;
  $("paths").replaceChildren(
    ...[0, 0.25, 0.5, 0.75, 1].flatMap((level) => [
      make("line", { x1: PLOT.left, x2: PLOT.right, y1: y(level), y2: y(level), stroke: "#e8ebf0" }),
      make("text", { x: PLOT.left - 6, y: y(level) + 4, "text-anchor": "end" }, String(level)),
    ]),
    ...[0, Math.floor(last / 2), last].map((frame) => make("text", { x: x(frame), y: PLOT.bottom + 16, "text-anchor": "middle" }, String(rounds[frame]))),
    make("text", { x: (PLOT.left + PLOT.right) / 2, y: PLOT.bottom + 32, "text-anchor": "middle" }, "Round"),
    make("text", { x: PLOT.bars, y: PLOT.bottom + 32 }, "All agents"),
    make("line", { x1: x(state.frame), x2: x(state.frame), y1: PLOT.top, y2: PLOT.bottom, stroke: "#8f98a8", "stroke-dasharray": "3 3" }),
    ...agents.map((_, agent) => make("path", {
      d: trace(agent), fill: "none", stroke: colour(opinionAt(0, agent) ?? 0.5), "stroke-width": thin ? 1 : 1.8, opacity: thin ? 0.5 : 0.85,
    })),
    make("path", { d: trace(state.agent), fill: "none", stroke: INK, "stroke-width": 2.5 }),
    ...(now === null ? [] : [make("circle", { cx: x(state.frame), cy: y(now), r: 5, fill: colour(now), stroke: INK, "stroke-width": 2 })]),
    ...bins.map((count, bin) => make("rect", {
      x: PLOT.bars, y: PLOT.bottom - (bin + 1) * height + 1, height: height - 2,
      width: (PLOT.barWidth * count) / Math.max(...bins, 1), fill: colour((bin + 0.5) / bins.length),
    }, make("title", {}, `${count.toLocaleString("en")} agents`))),
  );
}

function pickPoint(event) {
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform($("paths").getScreenCTM().inverse());
  const nearest = (items, distance) => items.reduce((best, _, i) => (distance(i) < distance(best) ? i : best), 0);
  const frame = nearest(state.run.rounds, (i) => Math.abs(x(i) - point.x));
  choose({ frame, agent: nearest(state.run.agents, (i) => Math.abs(y(opinionAt(frame, i) ?? 9) - point.y)) });
}

function table(headings, rows) {
  const idle = headings.findIndex((heading, column) => rows.length ? rows.every((row) => row[column] === "") : heading === "Turn");
  if (idle >= 0) return table(headings.toSpliced(idle, 1), rows.map((row) => row.toSpliced(idle, 1)));
  const cell = (content, column) => make("td", headings[column] === "Said" ? { class: "words" } : {}, ...[content].flat());
  return make("table", {},
    make("thead", {}, make("tr", {}, ...headings.map((heading) => make("th", { scope: "col" }, heading)))),
    make("tbody", {}, ...rows.map((row) => make("tr", {}, ...row.map(cell)))));
}

function marked(value) {
  const swatch = make("span", { class: "swatch" });
  swatch.style.background = colour(value);
  return [swatch, fixed(value)];
}

function speaker(agent, round) {
  const { names, agents, rounds } = state.run;
  if (agent >= agents.length) return names[agent];
  const click = () => {
    choose({ agent, frame: rounds.indexOf(round) });
    $("heard").focus();
  };
  return make("button", { type: "button", click }, names[agent]);
}

const words = (text) => state.run.texts[text] ?? "";

function drawHeard() {
  const { run, agent, frame, topic } = state;
  const who = run.agents[agent];
  const round = run.rounds[frame];
  const about = [who.group, who.persona, who.traits[topic]].filter(Boolean).join(", ");
  $("who").textContent = `What agent ${run.names[agent]} (${about}) heard in round ${round}, holding ${fixed(opinionAt(frame, agent))}`;
  let content;
  if (frame === run.rounds.length - 1) {
    content = make("p", { class: "caption" }, "This is the last round. Go back to see what moved this agent.");
  } else if (who.judged) {
    const said = (by) => run.said.find((line) => line[0] === round && line[1] === by && line[2] === topic);
    const sources = run.edges.filter(([, to]) => to === agent).map(([from]) => from);
    const rows = [agent, ...sources].map((by) => [by === agent ? "itself" : speaker(by, round), words(said(by)?.[3] ?? null), marked(opinionAt(frame, by))]);
    content = table(["Speaker", "Said", "Scored"], rows);
  } else {
    const steps = run.steps.filter((step) => step[0] === round && step[1] === agent && step[3] === topic);
    const move = ([, , , , , , before, after]) => [fixed(before, 3), `${after < before ? "−" : "+"}${fixed(Math.abs(after - before), 3)}`];
    const rows = steps.map((step) => [speaker(step[2], round), words(step[4]), marked(step[5]), ...(who.stepwise ? move(step) : [])]);
    if (rows.length && !who.stepwise) rows.push(["all of these together", "", "", ...move(steps[0])]);
    const none = who.detailed ? "Nothing moved it in this round." : "Its steps did not fit on the page: use swaylab explain, or export the events.";
    content = rows.length ? table(["Speaker", "Said", "Read as", "Opinion before", "Moved by"], rows) : make("p", { class: "caption" }, none);
  }
  $("heard").replaceChildren(content);
}

function drawTranscript() {
  const { said, texts, names } = state.run;
  const query = $("search").value.toLowerCase();
  const lines = said.filter(([, by, topic, text, , , status, turn]) =>
    topic === state.topic && `${names[by]} ${texts[text] ?? ""} ${turn} ${status === "ok" ? "" : status}`.toLowerCase().includes(query));
  $("talk").hidden = said.length === 0;
  $("hits").textContent = lines.length > MOST_LINES ? `The first ${MOST_LINES} of ${lines.length} utterances` : `${lines.length} utterances`;
  $("transcript").replaceChildren(table(["Round", "Agent", "Said", "Opinion", "Read as", "Turn"],
    lines.slice(0, MOST_LINES).map(([round, by, , text, opinion, evidence, status, turn]) =>
      [String(round), speaker(by, round), texts[text] ?? "", marked(opinion), status === "ok" ? marked(evidence) : status, turn])));
}

function draw() {
  $("agent").value = state.agent;
  $("round").value = state.frame;
  $("at").textContent = `Round ${state.run.rounds[state.frame]}`;
  drawNetwork();
  drawPaths();
  drawHeard();
}

function offer(id, labels) {
  $(id).replaceChildren(...labels.map((label, value) => make("option", { value }, label)));
  $(id).parentElement.hidden = labels.length < 2;
}

function showTopic(topic) {
  $("against").textContent = `0: ${state.run.topics[topic].against}`;
  $("for").textContent = `1: ${state.run.topics[topic].for}`;
  choose({ topic });
  drawTranscript();
}

function showRun(run) {
  // Start with an agent who moved far, since there is most to see there.
  const moved = (agent) => run.agents[agent].detailed * Math.abs(run.opinions.at(-1)[0][agent] - run.opinions[0][0][agent]);
  Object.assign(state, { run, frame: 0, agent: run.agents.reduce((best, _, i) => (moved(i) > moved(best) ? i : best), 0) });
  offer("topic", run.topics.map(({ name }) => name));
  offer("agent", run.agents.map(({ group }, agent) => `${run.names[agent]} (${group})`));
  $("round").max = run.rounds.length - 1;
  $("sampled").textContent = run.agents.length < run.size
    ? `The network, lines and transcript show ${run.agents.length} of ${run.size.toLocaleString("en")} agents; the bars count them all.`
    : "";
  showTopic(0);
}

function togglePlay() {
  const last = state.run.rounds.length - 1;
  const starting = state.timer === null;
  clearInterval(state.timer);
  state.timer = null;
  $("play").textContent = starting ? "Pause" : "Play";
  if (!starting) return;
  if (state.frame === last) choose({ frame: 0 });
  state.timer = setInterval(() => {
    if (state.frame < state.run.rounds.length - 1) choose({ frame: state.frame + 1 });
    else togglePlay();
  }, Math.max(120, Math.min(700, 8000 / last)));
}

offer("run", runs.map(({ run, condition }) => (condition === "all" ? `${run}` : `${run}: ${condition}`)));
$("ramp").style.background = `linear-gradient(to right, ${colours})`;
$("run").addEventListener("change", (event) => showRun(runs[event.target.value]));
$("topic").addEventListener("change", (event) => showTopic(+event.target.value));
$("agent").addEventListener("change", (event) => choose({ agent: +event.target.value }));
$("round").addEventListener("input", (event) => choose({ frame: +event.target.value }));
$("search").addEventListener("input", drawTranscript);
$("play").addEventListener("click", togglePlay);
$("paths").addEventListener("click", pickPoint);
showRun(runs[0]);
