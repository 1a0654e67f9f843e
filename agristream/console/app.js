// Signing in, the menu, and the page that the address names.

import { get, session } from "./api.js";
import { alerts, button, field, fill, h, latest, reporting, svg } from "./dom.js";
import * as crops from "./pages/crops.js";
import * as heights from "./pages/heights.js";
import * as lists from "./pages/lists.js";
import * as models from "./pages/models.js";
import * as overview from "./pages/overview.js";
import * as questions from "./pages/questions.js";
import { language, switchLanguage, t } from "./words.js";

// Each has an `icon`, a `title`, an `about`, and `show`, whose signal tells when it is left.
const PAGES = new Map(Object.entries({ overview, lists, questions, crops, heights, models }));

const brand = () => h(".brand", h("img", { src: "console/icon.svg", alt: "" }), "agristream");
const otherLanguage = () => button(t("中文", "English"), () => show(switchLanguage()), ".quiet");

function useKey(key) {
  session.role = null;
  if (key) sessionStorage.setItem("key", key);
  else sessionStorage.removeItem("key");
}

function signIn(problem) {
  const key = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
  const form = h(
    "form.card.sign-in",
    { onsubmit: () => show(useKey(key.value.trim())) },
    h("header", brand(), otherLanguage()),
    field(t("Admin or read key", "管理密钥或只读密钥"), key),
    problem && h("p.problem", problem),
    h("button.primary", t("Sign in", "登录")),
    h("p.hint", t("This command prints the keys: ", "查看密钥："), h("code", "agristream keys")),
  );
  fill(document.body, form, alerts);
  key.focus();
}

function menu(current) {
  const links = [...PAGES].map(([name, page]) =>
    h(
      "a",
      { href: `#${name}`, "aria-current": page === current && "page" },
      svg("svg", { viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: page.icon })),
      page.title(),
    ),
  );
  const signOut = button(t("Sign out", "退出"), () => show(useKey(null)), ".quiet");
  return h("aside", brand(), h("nav", links), h("footer", otherLanguage(), signOut));
}

const show = latest(async (signal) => {
  document.documentElement.lang = language();
  if (location.hash.startsWith("#key=")) {
    useKey(new URLSearchParams(location.hash.slice(1)).get("key"));
    history.replaceState(null, "", location.pathname);
  }
  if (!sessionStorage.getItem("key")) return signIn();
  try {
    session.role ??= (await get("/key", {}, signal)).role;
  } catch (error) {
    if (signal.aborted) return;
    if (![401, 403].includes(error.status)) return signIn(error.message);
    useKey(null);
    return signIn(t("That is neither the admin key nor the read key.", "这不是管理或只读密钥。"));
  }
  const page = PAGES.get(location.hash.slice(1)) ?? overview;
  const body = h(".page");
  const heading = h("header", h("h1", page.title()), h("p", page.about()));
  document.title = `${page.title()} · agristream`;
  fill(document.body, menu(page), h("main", heading, body), alerts);
  await page.show(body, signal);
});

addEventListener("hashchange", reporting(() => show()));
reporting(show)();
