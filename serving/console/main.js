// Routing, the key, and the status that every page shows.

import { get, useKey } from "./api.js";
import { items, users } from "./lookups.js";
import { overview } from "./overview.js";
import { card, h, note } from "./parts.js";
import { experiments, models, rejects } from "./reports.js";
import { shop } from "./shop.js";

const PAGES = { overview, shop, users, items, models, experiments, rejects };
const POLL_MS = 2000;
const [main, nav, health] = ["main", "nav", "#health"].map((selector) => document.querySelector(selector));
let current = null;
let isDemo = null;

function keyForm(message) {
  const input = h("input", { type: "password", "aria-label": "Key", placeholder: "A read or admin key", pattern: "[!-~]+", required: "" });
  const onsubmit = (event) => {
    event.preventDefault();
    useKey(input.value);
    open();
  };
  return card("This page takes a key", note(message), h("form.row", { onsubmit }, input, h("button", { type: "submit" }, "Open")));
}

// A page that has been left shows nothing more.
class Page {
  listener = null;

  show(...children) {
    if (current === this) main.replaceChildren(h("div.stack", null, children));
  }

  onStatus(listener) {
    this.listener = listener;
  }

  guarded(action) {
    return async (...values) => {
      try {
        await action(...values);
      } catch (error) {
        this.listener = null;
        this.failed = ![401, 403].includes(error.status);
        this.show(this.failed ? card("That did not work", h("p.bad", null, error.message), note("It will be tried again.")) : keyForm(error.message));
      }
    };
  }
}

function verdict(status, latest) {
  if (status.problem) return ["bad", "Cannot reach the journal"];
  if (!status.workers) return ["bad", "No worker is running"];
  if (status.work.reduce((sum, each) => sum + each.shares, 0) < 64) return ["warn", "Some lists have no worker"];
  if (status.source_lag > 10000 || latest?.freshness?.[0] > 2) return ["warn", "Catching up"];
  return status.model_error ? ["warn", "The model did not load"] : ["", "Healthy"];
}

function showHealth(level, text) {
  health.className = level;
  if (health.textContent !== text) health.textContent = text;
}

async function poll() {
  const page = current;
  let status, history;
  try {
    [status, history] = await Promise.all([get("status"), get("history")]);
  } catch (error) {
    if (![401, 403].includes(error.status)) return showHealth("bad", error.status ? "Cannot reach the store" : "Cannot reach the service");
    showHealth("warn", "Locked");
    return page.listener && page.guarded(() => Promise.reject(error))();
  }
  showHealth(...verdict(status, history.points.at(-1)));
  if (isDemo !== history.demo) showNav((isDemo = history.demo));
  if (page.listener) await page.guarded(page.listener)(status, history.points);
}

function route() {
  const [, name, id] = location.hash.match(/^#\/(\w*)(?:\/(.+))?$/s) ?? [];
  return [Object.hasOwn(PAGES, name) ? name : "overview", id];
}

function showNav() {
  if (nav.children.length !== Object.keys(PAGES).length - !isDemo) {
    const names = Object.keys(PAGES).filter((name) => name !== "shop" || isDemo);
    nav.replaceChildren(...names.map((name) => h("a", { href: `#/${name}` }, name[0].toUpperCase() + name.slice(1))));
  }
  for (const link of nav.children) link.ariaCurrent = link.hash === `#/${route()[0]}` ? "page" : null;
}

async function open() {
  const [name, id] = route();
  const page = (current = new Page());
  showNav();
  document.title = `${name[0].toUpperCase()}${name.slice(1)} · freshrec`;
  await page.guarded(async () => {
    // The shop sends events, so a real service never opens it.
    const draw = name === "shop" && !(await get("history")).demo ? overview : PAGES[name];
    await draw(page, id && decodeURIComponent(id));
  })();
  await poll();
}

addEventListener("hashchange", () => {
  main.focus({ preventScroll: true });
  open();
});
await open();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if (!document.hidden) await (current.failed ? open() : poll());
}
