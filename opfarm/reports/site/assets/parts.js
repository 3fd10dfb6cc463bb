// The small pieces that several views share.
"use strict";

const site = received.get("index");
const STALE_HOURS = 48;
const LOOKS = {
  fail: ["✕", "wrong"], crash: ["!", "broken"], timeout: ["T", "broken"], "compile-error": ["C", "broken"],
  error: ["E", "broken"], oom: ["M", "shaky"], flaky: ["~", "shaky"], fallback: ["↓", "shaky"],
  unsupported: ["U", "absent"], limit: ["L", "absent"], "dtype-mismatch": ["≠", "absent"], "setup-error": ["!", "broken"],
  outdated: ["?", "quiet"], "not-run": ["?", "quiet"], compiled: ["○", "built"], pass: ["✓", "good"],
  "fair-mismatch": ["=", "quiet"], "no-binding": ["·", "quiet"],
};
const VERDICTS = { "no-regressions": ["✓", "good"], regressions: ["✕", "wrong"], "not-enough-evidence": ["?", "shaky"] };

const stackNumber = (id) => site.stacks.findIndex((stack) => stack.id === id);
const isFinding = (state) => site.findings.includes(state);
const stateName = (state) => (language === "zh" ? STATE_WORDS[state][1] : state);
const stateMeaning = (state) => STATE_WORDS[state][language === "zh" ? 2 : 0];
const stateOf = (letter) => site.states[letter.toLowerCase().charCodeAt(0) - 97];
const release = (stack) => [stack.version, stack.variant && `(${stack.variant})`].filter(Boolean).join(" ");
const stackName = (stack) => `${stack.framework} ${release(stack)}`;
const hardware = (stack) =>
  [stack.device, stack.chip, stack.settings.compile_only && t("compileOnly")].filter(Boolean).join(" · ");
const isStale = (started) => Date.now() - Date.parse(started) > STALE_HOURS * 3.6e6;
const dayOf = (minute) => new Date(minute * 6e4).toISOString().slice(0, 10);
const caseLink = (id, stack, ...text) => h("a.mono", { href: address("case", { id, stack: stack.id }) }, text.length ? text : id);
const quoted = (word) => (/^[\w.:/=+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function mark([symbol, tone]) {
  return h(`span.mark.${tone}`, { "aria-hidden": "true" }, symbol);
}

function outcome(state, count) {
  return h("span.outcome", { title: stateMeaning(state) }, mark(LOOKS[state]),
    count && h("b", count.toLocaleString("en")), stateName(state));
}

function transition(before, after) {
  return h("span.transition", before !== after && [outcome(before), h("span.muted", "→")], outcome(after));
}

function age(started) {
  const minutes = Math.max(0, (Date.now() - Date.parse(started)) / 6e4);
  const [size, unit] = minutes >= 2880 ? [1440, "day"] : minutes >= 60 ? [60, "hour"] : [1, "minute"];
  const text = new Intl.RelativeTimeFormat(language).format(-Math.floor(minutes / size), unit);
  return h("time", { datetime: started, title: started }, text);
}

function verdictText({ verdict, counts }) {
  return t(verdict, { count: counts.regressions });
}

function tallyText({ counts }) {
  if (!counts.compared) return t("noneCompared");
  return [t("tally", counts), counts.memory && t("doubled", counts)].filter(Boolean).join(" · ");
}

/** `options` are [value, text] pairs, or [label, options] for a group. A value that is unknown stays visible. */
function choice(name, label, options, value = "") {
  const option = ([first, second]) =>
    Array.isArray(second) ? h("optgroup", { label: first }, second.map(option)) : h("option", { value: first }, second);
  const select = h("select", { name }, options.map(option));
  if (![...select.options].some((each) => each.value === value)) select.append(option([value, value]));
  select.value = value;
  return h("label.field", h("span", label), select);
}

function copyable(text) {
  const code = h("pre", { tabindex: 0 }, text);
  const onclick = async ({ target }) => {
    getSelection().selectAllChildren(code);
    await navigator.clipboard?.writeText(text).then(() => fill(target, t("copied")), () => {});
  };
  return h("div.copyable", code, h("button", { type: "button", onclick }, t("copy")));
}

/** Its content is made when it is first opened. */
function unfolding(summary, content) {
  const details = h("details", h("summary", summary));
  details.addEventListener("toggle", () => details.append(content()), { once: true });
  return details;
}

function section(title, ...children) {
  return h("section", h("h2", title), children);
}

function notice(tone, ...children) {
  return h(`div.notice.${tone}`, children);
}

function groupedBy(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(key(item)) ?? groups.set(key(item), []).get(key(item))).push(item);
  return [...groups];
}

/** The matrix, with each case's id taken apart and the ops in the order of their data files. */
async function loadMatrix() {
  const matrix = await load("matrix");
  matrix.parts ??= matrix.cases.map((id) => id.split("/"));
  matrix.ops ??= groupedBy(matrix.cases.keys(), (number) => matrix.parts[number][0]);
  return matrix;
}

function loadOp(matrix, op) {
  return load(`op-${matrix.ops.findIndex(([name]) => name === op)}`);
}

function stackOptions() {
  const options = (stacks) => stacks.map((stack) => [stack.id, `${stackName(stack)} · ${stack.device} ${stack.family}`]);
  return groupedBy(site.stacks, hardware).map(([title, stacks]) => [title, options(stacks)]);
}
