// Shows the answers of `opfarm check`, which were worked out when the site was built.
"use strict";

function remarkItem([kind, facts, commands]) {
  const template = (language === "zh" && CHINESE_SENTENCES[kind]) || site.sentences[kind];
  return h("li", h("p.wrapped", formatted(template, facts)), commands.map(copyable));
}

function groupItem([op, before, after, cause, numbers], matrix, stack) {
  const dtypes = [...new Set(numbers.map((number) => matrix.parts[number][2]))].sort().join(", ");
  return h("li", unfolding(
    [h("b.mono", op), transition(before, after), h("span.muted", `${t("caseCount", { count: numbers.length })} · ${dtypes}`),
      h("div.detail", cause)],
    () => h("ul.plain", numbers.map((number) => h("li", caseLink(matrix.cases[number], stack))))));
}

function reportOf(report, matrix, to) {
  const remarks = (name) => report[name].length && section(t(name), h("ul.groups.card", report[name].map(remarkItem)));
  const groups = (name) => report[name].length && section(
    [t(`section-${name}`), h("span.pill.quiet", report[name].reduce((sum, group) => sum + group[4].length, 0).toLocaleString("en"))],
    h("ul.groups.card", report[name].map((group) => groupItem(group, matrix, to))));
  const differences = Object.entries(report.differences).map(([part, [was, now]]) => h("span.pill.quiet", `${part} ${was} → ${now}`));
  return [
    notice(VERDICTS[report.verdict][1], h("div.headline.verdict", mark(VERDICTS[report.verdict]), verdictText(report)),
      h("p", tallyText(report)), differences.length && h("p", h("span.muted", t("differs")), " ", differences),
      report.differences.chip && h("p", h("b", t("acrossChips")))),
    remarks("breakages"), groups("regressions"), remarks("gaps"), ["memory", "fixes", "growth", "remaining"].map(groups), remarks("notes"),
  ];
}

async function answerTo({ from, to, workload }) {
  const [source, target] = [from, to].map(stackNumber);
  const unknown = [source < 0 && from, target < 0 && to, workload && !site.workloads.includes(workload) && workload].find(Boolean);
  if (unknown) return notice("shaky", t("noSuch", { name: unknown }));
  if (source < 0 || target < 0) return notice("quiet", t("pickTwo"));
  const [matrix, reports] = await Promise.all([loadMatrix(), load(`compare-${target}`)]);
  const report = reports[source]?.[workload];
  const options = [...(workload ? ["--workload", workload] : []), "--results", new URL(".", location.href).href];
  return [
    report ? reportOf(report, matrix, site.stacks[target]) : notice("quiet", t("notPrecomputed")),
    section(t("inTerminal"), copyable(["opfarm", "check", from, to, ...options].map(quoted).join(" "))),
  ];
}

views.set("compare", async (params) => {
  const suggested = !params.from && !params.to && site.upgrades.findLast(({ to }) => !site.stacks[to].settings.compile_only);
  const given = suggested ? { ...params, from: site.stacks[suggested.from].id, to: site.stacks[suggested.to].id } : params;
  const answer = h("div");
  let asked = 0;
  const refresh = async () => {
    const turn = ++asked;
    fill(answer); // no old answer stays under a new question
    const content = await answerTo(Object.fromEntries(new FormData(form))).catch((error) => notice("wrong", error.message));
    if (turn === asked) fill(answer, content);
  };
  const oninput = () => {
    remember(Object.fromEntries(new FormData(form)));
    refresh();
  };
  const swap = () => {
    const { from, to } = form.elements;
    [from.value, to.value] = [to.value, from.value];
    oninput();
  };
  const form = h("form.filters.pair", { oninput },
    choice("from", t("from"), stackOptions(), given.from),
    h("button", { type: "button", onclick: swap, title: t("swap"), "aria-label": t("swap") }, "⇄"),
    choice("to", t("to"), stackOptions(), given.to),
    choice("workload", t("workload"), [["", t("wholeSuite")], ...site.workloads.map((name) => [name, name])], given.workload));
  await refresh();
  return [h("h1", t("compareTitle")), form, answer];
});
