// Making elements. Every string from the data goes in as a text node, never as markup.
const SHAPES = ["line", "circle", "path", "rect", "text", "title", "svg"];
const FIRST_ROWS = 30;
const FURTHER_ROWS = 500;

export const $ = (id) => document.getElementById(id);

export function make(tag, attributes = {}, ...children) {
  const node = SHAPES.includes(tag) ? document.createElementNS($("network").namespaceURI, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

// Replaces an element's content. Parts that are false, null or empty are left out.
export const fill = (id, ...content) => $(id).replaceChildren(...content.flat(Infinity).filter(Boolean));
export const hide = (id, hidden) => $(id).toggleAttribute("hidden", Boolean(hidden));
export const caption = (...words) => make("p", { class: "caption" }, words);
export const link = (click, ...words) => make("button", { type: "button", click }, words);
export const section = (id, heading, ...content) => make("div", { id, tabindex: -1 }, make("h3", {}, heading), content);
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const capital = (words) => words.charAt(0).toUpperCase() + words.slice(1);

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// A table's buttons are one stop for the Tab key, and the arrow keys move between them.
function moveBetweenButtons(event) {
  const buttons = [...event.currentTarget.querySelectorAll("button")];
  const next = buttons[buttons.indexOf(event.target) + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
}

// Makes a table with a row for each item. `columns` maps each heading to a function that gives an
// item's cell. A column that is empty throughout is left out. A long table shows its first rows,
// and a button that says how many more there are.
export function table(items, columns, { most = FIRST_ROWS, isNow = () => false } = {}) {
  const shown = items.slice(0, items.length > most + 5 ? most : undefined);
  const cells = Object.entries(columns).map(([heading, cellOf]) => [heading, shown.map((item) => {
    const wordy = /^(Said|Notes|Question|Message|Private)/.test(heading);
    const labelled = !/^(Said|Speaker|Agent|Author|Task|Conversation|Question|Message)$/.test(heading);
    return make("td", { ...(wordy && { class: "words" }), ...(labelled && { "data-label": heading }) }, cellOf(item));
  })]).filter(([, column]) => column.some((cell) => cell.textContent));
  const made = make("table", { class: "list", keydown: moveBetweenButtons },
    make("thead", {}, make("tr", {}, cells.map(([heading]) => make("th", { scope: "col" }, heading)))),
    make("tbody", {}, shown.map((item, at) => make("tr", isNow(item) ? { class: "now" } : {}, cells.map(([, column]) => column[at])))));
  made.querySelectorAll("button").forEach((button, at) => (button.tabIndex = at ? -1 : 0));
  const left = items.length - shown.length;
  const showMore = () => {
    const longer = table(items, columns, { most: most + FURTHER_ROWS, isNow });
    box.replaceWith(longer);
    Object.assign(longer.querySelectorAll("tbody tr")[shown.length], { tabIndex: -1 }).focus({ preventScroll: true });
  };
  const more = left > FURTHER_ROWS + 5 ? `Show ${FURTHER_ROWS} of the ${number(left)} further rows` : `Show the ${number(left)} further rows`;
  const box = make("div", {}, made, left > 0 && make("button", { type: "button", class: "more", click: showMore }, more));
  return box;
}

// Runs `draw`, and gives the keyboard's focus to whatever has taken the focused element's place.
export function keepingFocus(draw) {
  const focused = document.activeElement;
  const homes = [];
  for (let home = focused?.closest("[id]"); home; home = home.parentElement.closest("[id]")) homes.push(home.id);
  const place = homes.length ? [...$(homes[0]).querySelectorAll("button")].indexOf(focused) : -1;
  draw();
  if (!homes.length || focused.isConnected) return;
  const home = homes.map($).find((each) => each?.offsetParent);
  const successor = home?.querySelectorAll("button")[place] ?? home;
  if (successor) Object.assign(successor, { tabIndex: successor === home ? -1 : 0 }).focus({ preventScroll: true });
}
