// Elements, data and addresses. Text reaches the page only as text nodes and attribute values.
"use strict";

const BUILD = document.currentScript.src.replace(/[^/]*$/, "");
const SVG_TAGS = new Set(["svg", "g", "line", "path", "circle", "rect", "text", "title"]);
const received = new Map();
const loading = new Map();
const views = new Map();
let language = "en";

/** `tag` may carry classes, as in "div.card". An attribute that starts with "on" is a listener. */
function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = SVG_TAGS.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

function receive(name, json) {
  received.set(name, JSON.parse(json));
}

function load(name) {
  if (!loading.has(name)) {
    loading.set(name, new Promise((resolve, reject) => {
      const fail = () => {
        loading.delete(name);
        reject(new Error(t("loadFailed", { name })));
      };
      const onload = () => (received.has(name) ? resolve(received.get(name)) : fail());
      document.head.append(h("script", { src: `${BUILD}data/${name}.js`, onload, onerror: fail }));
    }));
  }
  return loading.get(name);
}

function formatted(template, facts) {
  return template.replace(/\{(\w+)\}/g, (_, key) => facts[key]?.toLocaleString("en") ?? "");
}

function t(key, facts = {}) {
  const [english, chinese] = WORDS[key];
  const [several, one = several] = (language === "zh" ? chinese : english).split("|");
  return formatted(facts.count === 1 ? one : several, facts);
}

function route() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view: view || "overview", params: Object.fromEntries(new URLSearchParams(query)) };
}

/** The address of a view. It keeps the language that was chosen. */
function address(view, params = {}) {
  const given = Object.entries({ lang: route().params.lang, ...params }).filter(([, value]) => value);
  const query = new URLSearchParams(given).toString().replaceAll("%2F", "/");
  return `#/${view}${query && "?"}${query}`;
}

/** Change the address of the view that is showing, without drawing it again. */
function remember(params) {
  const { view, params: old } = route();
  history.replaceState(null, "", address(view, { ...old, ...params }));
}
