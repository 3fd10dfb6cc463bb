// One case on one stack: the cause first, then the numbers, the log, the history and the script.
"use strict";

function fact(label, ...value) {
  return h("div", h("dt", label), h("dd", value));
}

function caseFacts(id, cell, state) {
  const number = (value) => (value ? Number(value).toExponential(1) : "0");
  const version = (other) => caseLink(id, site.stacks[other], release(site.stacks[other]));
  const lastPass = cell.history.findLastIndex(([, letter]) => !isFinding(stateOf(letter)));
  const since = isFinding(state) && lastPass >= 0 && cell.history[lastPass + 1];
  return h("dl.facts",
    "allowance" in cell && [
      fact(t("error"), "error" in cell ? number(cell.error) : t("notFinite")),
      fact(t("allowance"), cell.allowance ? number(cell.allowance) : t("exact")),
      shareOf(cell) && fact(t("share"), percent(shareOf(cell))),
    ],
    isFinding(state) && fact(t("lastGood"), "lastGood" in cell ? version(cell.lastGood) : t("noneRecorded")),
    "nextGood" in cell && fact(t("nextGood"), version(cell.nextGood)),
    since && fact(t("failingSince"), dayOf(since[0])),
    "peak" in cell && fact(t("peak"), `${cell.peak} MiB`),
    fact(t("lastRun"), dayOf(cell.minute)));
}

async function reproduction(id, stack, cell) {
  if (stack.settings.compile_only) return null;
  const command = copyable(["opfarm", "repro", id, "--stack", stack.id].map(quoted).join(" "));
  if (!("script" in cell)) return section(t("repro"), h("p.muted", t("reproCommand")), command);
  const scripts = await load(`scripts-${Math.floor(cell.script / site.scriptsPerFile)}`);
  const { stack: madeFor, text } = scripts[cell.script % site.scriptsPerFile];
  const href = `data:text/x-python;charset=utf-8,${encodeURIComponent(text)}`;
  return section(t("repro"),
    h("p.muted", t("reproLead"), " ", h("a", { href, download: "repro.py" }, t("download"))), copyable(text),
    site.stacks[madeFor] !== stack && [h("p.muted", t("reproShared", { stack: stackName(site.stacks[madeFor]) })), command]);
}

function everyStack(id, cells, letters, number) {
  const item = (stack, other) => cells[other] && h("li", { "aria-current": other === number && "true" },
    h("a", { href: address("case", { id, stack: stack.id }) }, stackName(stack)), h("span.muted", hardware(stack)),
    outcome(stateOf(letters[other])));
  return section(t("everyStack"), h("ul.cases.card", site.stacks.map(item)));
}

views.set("case", async ({ id = "", stack: stackId }) => {
  const matrix = await loadMatrix(), place = matrix.cases.indexOf(id);
  if (place < 0) return notice("shaky", t("noSuch", { name: id }));
  const [op] = matrix.parts[place], cells = (await loadOp(matrix, op))[id];
  const letters = matrix.columns.map((column) => column[place]);
  const ranks = letters.map((letter, other) => (cells[other] ? site.states.indexOf(stateOf(letter)) : Infinity));
  const number = stackId ? stackNumber(stackId) : ranks.lastIndexOf(Math.min(...ranks));
  const stack = site.stacks[number], cell = cells[number];
  const heading = [h("a.small", { href: address("matrix", { q: `${op}/` }) }, `← ${t("matrix")}`), h("h1.mono", id)];
  if (!cell) return [heading, notice("quiet", t("noResultOn", { stack: stackId })), everyStack(id, cells, letters, number)];
  const state = stateOf(letters[number]);
  return [
    heading, h("p.lead", `${stackName(stack)} · ${hardware(stack)}`),
    notice(LOOKS[state][1], h("div.headline", outcome(state)), cell.detail && h("p.cause", cell.detail),
      h("p.muted", stateMeaning(state))),
    caseFacts(id, cell, state),
    cell.log && section(t("log"), h("pre", { tabindex: 0 }, cell.log)),
    cell.history.length && section(t("history"), h("div.plots", versionPlot(cells, letters, number), nightPlot(cell))),
    state !== "no-binding" && await reproduction(id, stack, cell),
    everyStack(id, cells, letters, number),
  ];
});
