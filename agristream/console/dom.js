// Elements are built, never parsed from strings, so no text can become markup.

import { percent, t } from "./words.js";

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(create, tag, children) {
  const [name, ...classes] = tag.split(".");
  const element = create(name || "div");
  element.classList.add(...classes);
  const given = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(given)) {
    if (typeof value === "function") element.addEventListener(key.slice(2), reporting(value));
    else if (value != null && value !== false) element.setAttribute(key, value);
  }
  element.append(...present(children));
  return element;
}

/** h("button.quiet", { onclick, title }, "text", child, [more]) */
export const h = (tag, ...children) => build((name) => document.createElement(name), tag, children);
export const svg = (tag, ...children) =>
  build((name) => document.createElementNS("http://www.w3.org/2000/svg", name), tag, children);
export const fill = (element, ...children) => element.replaceChildren(...present(children));

export const alerts = h(".alerts", { role: "alert" });

/** A failure is shown until it is dismissed or the next action starts. */
export const reporting = (action) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  if (event) fill(alerts);
  try {
    await action(event);
  } catch (error) {
    if (error.name === "AbortError") return;
    fill(alerts, h("p", error.message, button(t("Close", "关闭"), () => {}, ".quiet")));
  }
};

/** Each call aborts the one before, whose late answer would otherwise replace a newer one. */
export function latest(action) {
  let controller;
  return (...given) => {
    controller?.abort();
    controller = new AbortController();
    return action(controller.signal, ...given);
  };
}

export function button(label, action, classes = "") {
  async function onclick() {
    element.disabled = true;
    try {
      await action();
    } finally {
      element.disabled = false;
    }
  }
  const element = h(`button${classes}`, { type: "button", onclick }, label);
  return element;
}

export const card = (title, aside, ...body) =>
  h("section.card", h("header", h("h2", title), aside), body);
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const empty = (text) => h("p.empty", text);
export const field = (label, input) => h("label.field", h("span", label), input);

export function table(titles, rows) {
  const head = h("thead", h("tr", titles.map((title) => h("th", title))));
  const body = h("tbody", rows.map((cells) => h("tr", cells.map((cell) => h("td", cell)))));
  return h(".scroll", h("table", head, body));
}

export function bar(label, share, text = percent(share), tone = "good") {
  const filled = h(`i.${tone}`);
  filled.style.width = percent(Math.min(1, Math.abs(share)));
  return h(".bar", h("span.label", label), h("span.track", filled), h("span.figure", text));
}

/** Draws the first page of a listing, with a button for each next one. */
export async function paged(holder, ask, draw, nothing, rows = [], page = null) {
  const found = await ask(page);
  const all = [...rows, ...found.rows];
  const more = () => paged(holder, ask, draw, nothing, all, found.next_page);
  fill(
    holder,
    all.length ? draw(all) : empty(nothing),
    found.next_page && button(t("Show more", "显示更多"), more, ".quiet.more"),
  );
}
