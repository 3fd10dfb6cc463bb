// Draws the view that the address names.
"use strict";

let drawings = 0;

function drawFrame(view) {
  const tab = (name) => h("a", { href: address(name), "aria-current": name === view && "page" }, t(name));
  const switchLanguage = () => {
    const now = route();
    location.hash = address(now.view, { ...now.params, lang: language === "zh" ? "en" : "zh" });
  };
  fill(document.getElementById("top"),
    h("button.skip", { onclick: () => document.getElementById("page").focus() }, t("skip")),
    h("a.brand", { href: address("overview") }, h("span.logo", h("i"), h("i"), h("i"), h("i")), "opfarm"),
    h("nav", ["overview", "matrix", "compare", "machines"].map(tab)),
    h("button.language", { onclick: switchLanguage, lang: language === "zh" ? "en" : "zh-CN" }, t("otherLanguage")));
  fill(document.getElementById("foot"), t("built", { time: site.built.slice(0, 16).replace("T", " ") }));
}

async function draw() {
  const { view, params } = route();
  const page = document.getElementById("page");
  const drawing = ++drawings;
  language = (params.lang || navigator.language).toLowerCase().startsWith("zh") ? "zh" : "en";
  document.documentElement.lang = language === "zh" ? "zh-CN" : "en";
  let content;
  try {
    content = views.has(view) ? await views.get(view)(params) : notice("shaky", t("noSuch", { name: view }));
  } catch (error) {
    content = notice("wrong", error.message);
  }
  if (drawing !== drawings) return;
  drawFrame(view);
  fill(page, content).className = views.has(view) ? `${view}-page` : "";
  document.title = [page.querySelector("h1")?.textContent, "opfarm"].filter(Boolean).join(" · ");
  if (drawing > 1) {
    scrollTo(0, 0);
    page.focus({ preventScroll: true });
  }
  page.querySelector("dialog")?.dispatchEvent(new Event("attached"));
  requestAnimationFrame(() => setTimeout(() => performance.mark("painted")));
}

addEventListener("hashchange", draw);
draw();
