// Every page works without this file. It adds refreshing, actions in place, narrow tables, shortcuts and the choice of theme.
"use strict";

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

// A form with a field named "id" has that field as its property id.
const keyOf = (node) => node.dataset?.key ?? node.getAttribute?.("id");

// inUse tells whether the operator is filling in a form: a field of it has the focus, or has been changed.
const inUse = (form) => [...form.querySelectorAll("input:not([type=hidden], [type=checkbox]), select, textarea")].some((field) =>
  field === document.activeElement || (field.options ? field.selectedIndex !== Math.max(0, [...field.options].findIndex((o) => o.defaultSelected)) : field.value !== field.defaultValue));

// morph makes node look like fresh, and keeps every element that both have, with its focus.
// It leaves a form that is in use, and a log in which the operator has scrolled back.
function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  const scrolledBack = node.matches(".trace") && node.scrollTop < -1;
  if (node.hasAttribute("data-keep") || scrolledBack || (node.nodeName === "FORM" && inUse(node))) return;
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }

  const spare = Map.groupBy(node.childNodes, (child) => `${child.nodeName} ${keyOf(child)}`);
  const children = [...fresh.childNodes].map((child) => {
    const kept = spare.get(`${child.nodeName} ${keyOf(child)}`)?.shift();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  let next = node.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
}

// label gives each cell its column's heading, which a narrow screen shows in place of the table's head.
function label(page) {
  for (const table of page.querySelectorAll("table")) {
    table.classList.add("labelled");
    for (const cell of table.querySelectorAll("tbody tr:not(.remark) > td:not(.do, .pick)")) {
      cell.dataset.label = table.tHead.rows[0].cells[cell.cellIndex].textContent;
    }
  }
}

async function parse(response) {
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  label(page);
  return page;
}

// show makes the document that of a newer page, where the operator is.
function show(page) {
  const focused = document.activeElement;
  const form = [...document.querySelectorAll("main form")].find(inUse);
  const top = form?.getBoundingClientRect().top;
  document.title = page.title;
  for (const part of ["main", ".top nav"]) morph(document.querySelector(part), page.querySelector(part));
  // A row that changed places has lost the focus.
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  if (form?.isConnected) scrollBy(0, form.getBoundingClientRect().top - top);
}

// Counts the starts and ends of actions. So it is odd during one, and a refresh can tell that one has overtaken it.
let turn = 0;

function complain(text) {
  document.getElementById("notice").replaceChildren(Object.assign(document.createElement("p"), { className: "notice bad", textContent: text }));
}

// act sends a form without leaving the page.
async function act(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const address = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const response = await fetch(address, { method: "POST", body, signal: AbortSignal.timeout(30000) });
  if (response.status === 401) {
    sessionStorage.complaint = "Nothing was changed, since your session has ended. Sign in, and then try again.";
    return location.reload();
  }
  const page = await parse(response);
  if (!response.ok) return complain(page.querySelector(".alone p")?.textContent ?? `The node answers ${response.status}.`);
  if (!page.querySelector(".notice.bad")) {
    form.reset();
    if (inUse(form)) document.activeElement.blur();
  }
  show(page);
  document.getElementById("notice").replaceChildren(...page.getElementById("notice").childNodes);
}

// hindrance says why showing fresh would take something from the operator, if it would.
function hindrance(main, fresh) {
  const selection = getSelection();
  if (main.querySelector("input:checked") || (!selection.isCollapsed && selection.containsNode(main, true))) {
    return "Held for your selection";
  }
  const goes = (row) => row && ![...fresh.querySelectorAll("[data-key]")].some((other) => keyOf(other) === keyOf(row));
  if ([...main.querySelectorAll("form")].some((form) => inUse(form) && goes(form.closest("[data-key]")))) return "Held for your form";
  if (goes(main.querySelector(":focus-visible")?.closest("[data-key]"))) return "Held for the focused row";
}

function keepFresh(pulse) {
  const main = document.querySelector("main");
  let stopped = false;
  const say = (text) => {
    pulse.textContent = stopped ? "Stopped" : text;
    pulse.dataset.state = pulse.textContent.split(" ")[0].toLowerCase();
  };

  async function refresh() {
    const began = turn;
    const response = await fetch(location.href, { headers: { "Sluice-Refresh": "1" }, signal: AbortSignal.timeout(20000) });
    if (response.status === 401) return location.reload();
    if (!response.ok) return say(`Stale: the node answers ${response.status}`);
    const page = await parse(response);
    const held = hindrance(main, page.querySelector("main"));
    if (!held && !stopped && turn === began && turn % 2 === 0) show(page);
    say(held ?? "Live");
  }

  const later = () => setTimeout(tick, main.querySelector("[data-reading]") ? 500 : main.querySelector("[data-following]") ? 1000 : 3000);
  async function tick() {
    if (!stopped && !document.hidden) await refresh().catch(() => say("Stale: no answer from the node"));
    later();
  }

  pulse.addEventListener("click", () => {
    stopped = !stopped;
    say("Live");
  });
  pulse.hidden = false;
  say("Live");
  later();
}

addEventListener("DOMContentLoaded", () => {
  label(document);
  if (sessionStorage.complaint) complain(sessionStorage.complaint);
  delete sessionStorage.complaint;
  document.getElementById("notice").addEventListener("click", ({ currentTarget, target }) => target.closest("a") || currentTarget.replaceChildren());
  const theme = document.getElementById("theme");
  theme.hidden = false;
  theme.addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    if (root.dataset.theme === system) {
      delete root.dataset.theme;
      delete localStorage.theme;
    } else {
      localStorage.theme = root.dataset.theme;
    }
  });
  const pulse = document.getElementById("pulse");
  if (pulse) keepFresh(pulse);
});

// The button that was last pressed: what it said, where it was, and when its action ended.
let pressed;

// inItsPlace tells whether a button has just taken the place of that one, as Resume does of Pause.
function inItsPlace(button) {
  if (!button || !pressed || Date.now() - pressed.at > 3000 || button.textContent === pressed.text) return false;
  const [a, b] = [button.getBoundingClientRect(), pressed.box];
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!form.elements.once) return;
  event.preventDefault();
  const question = submitter?.dataset.confirm ?? form.dataset.confirm ?? (inItsPlace(submitter) && `${submitter.textContent}?`);
  if (turn % 2 === 1 || (question && !confirm(question))) return;
  turn++;
  const place = submitter && { text: submitter.textContent, box: submitter.getBoundingClientRect() };
  form.setAttribute("aria-busy", "true");
  await act(form, submitter).catch(() => complain("The node gave no answer, so what was done is not known. Look before you try again."));
  form.removeAttribute("aria-busy");
  pressed = place && { ...place, at: Date.now() };
  turn++;
});

// The second click of a double click may land on whatever button has taken the first one's place.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.form?.elements.once && event.target.matches("button")) event.preventDefault();
});

addEventListener("change", ({ target }) => {
  if (!target.matches("[data-all]")) return;
  for (const box of target.form.querySelectorAll("input[type=checkbox]")) box.checked = target.checked;
});

let previousKey;
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([type=checkbox]), select, textarea")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.key === "/") {
    event.preventDefault();
    document.getElementById("find")?.focus();
  } else if (previousKey === "g") {
    document.querySelector(`[data-go="${CSS.escape(event.key)}"]`)?.click();
  }
  previousKey = event.key;
});
