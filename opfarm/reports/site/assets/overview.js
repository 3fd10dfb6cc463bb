// Is it safe? The upgrades, then each stack with its age, its counts and last night's changes.
"use strict";

const CHANGE_TONES = { regressions: "wrong", fixes: "good", changed: "shaky", redefined: "quiet" };
const UPGRADES_SHOWN = 6;

function upgradeCard(upgrade) {
  const [from, to] = [site.stacks[upgrade.from], site.stacks[upgrade.to]];
  return h("a.upgrade", { href: address("compare", { from: from.id, to: to.id }) },
    h("span.muted.small", hardware(to)),
    h("b", `${stackName(from)} → ${release(to)}`),
    h(`span.answer.${VERDICTS[upgrade.verdict][1]}`, mark(VERDICTS[upgrade.verdict]), verdictText(upgrade)),
    h("span.muted.small", tallyText(upgrade)));
}

function upgradeCards() {
  const behind = ({ to }) => site.stacks[to].lineage.at(-1) - to + (site.stacks[to].settings.compile_only ? site.stacks.length : 0);
  const cards = [...site.upgrades].sort((a, b) => behind(a) - behind(b)).map(upgradeCard);
  const running = site.upgrades.filter(({ to }) => !site.stacks[to].settings.compile_only).length;
  const shown = Math.min(UPGRADES_SHOWN, running || cards.length), rest = cards.slice(shown);
  return [
    h("div.upgrades", cards.slice(0, shown)),
    rest.length && unfolding(t("moreUpgrades", { count: rest.length }), () => h("div.upgrades", rest)),
  ];
}

function countsOf(stack) {
  const counts = Object.entries(stack.counts).sort(([a], [b]) => (b === "pass") - (a === "pass"));
  const slices = [...counts.filter(([state]) => state !== "no-binding"), ["not-run", stack.missing]];
  const bar = h("div.bar", slices.filter(([, count]) => count).map(([state, count]) => {
    const slice = h(`i.${LOOKS[state][1]}`);
    slice.style.flexGrow = count;
    return slice;
  }));
  const link = ([state, count]) =>
    h("a", { href: address("matrix", { stack: stack.id, outcome: state }) }, outcome(state, count));
  const cautions = [
    !stack.complete && !stack.setupError && t("incomplete"),
    stack.missing && t("missing", { count: stack.missing }),
    ...Object.entries(stack.limits).map(([limit, count]) => `${limit} (${t("caseCount", { count })})`),
    stack.isDoubted && t("doubted"),
    stack.isPartlyBroken && t("partlyBroken"),
  ];
  return counts.length && [bar, h("div.counts", counts.map(link)), h("div.muted.small", cautions.filter(Boolean).join(" · "))];
}

function setupErrorOf(stack) {
  return notice("broken", outcome("setup-error"), h("p.cause", stack.setupError),
    stack.setupLog && unfolding(t("log"), () => h("pre", stack.setupLog)));
}

function changesOf(stack) {
  if (stack.setupError) return null;
  if (!stack.changes) return h("span.muted", t("firstNight"));
  const counts = Object.entries(stack.changes.counts);
  if (!counts.length) return h("span.muted", t("noChange"));
  const unlisted = counts.reduce((sum, [, count]) => sum + count, 0) - stack.changes.cases.length;
  return unfolding(
    counts.map(([kind, count]) => h(`span.pill.${CHANGE_TONES[kind]}`, t(`night-${kind}`, { count }))),
    () => h("ul.plain", stack.changes.cases.map(([, id, was, now]) => h("li", caseLink(id, stack), transition(was, now))),
      unlisted && h("li.muted", t("more", { count: unlisted }))));
}

function stackRow(stack) {
  const parts = Object.entries(stack.versions).filter(([part]) => part !== stack.framework).map((pair) => pair.join(" "));
  const settings = Object.entries(stack.settings).filter(([name]) => name !== "compile_only")
    .map(([name, on]) => `${name} ${on ? "on" : "off"}`);
  const stale = isStale(stack.started);
  return h(stale ? "div.stack.stale" : "div.stack",
    h("div", h("a.name", { href: address("matrix", { stack: stack.id }) }, `${stack.framework} ${stack.version}`),
      h("div.muted.small", [...parts, ...settings].join(", "))),
    h("div", stack.setupError && setupErrorOf(stack), countsOf(stack)),
    h("div", stale && h("span.pill.shaky", t("stale")),
      Object.entries(stack.runners).map(([runner, started]) => h("div", age(started), h("div.muted.small", runner)))),
    h("div", changesOf(stack)));
}

function stackTable([title, stacks]) {
  return h("div.card.stacks",
    h("div.heads", h("h3", title), ["outcomes", "lastRun", "sinceLastNight"].map((key) => h("span", t(key)))),
    stacks.map(stackRow));
}

function plannedList([device, entries]) {
  return h("div.planned", h("b", device), h("div", entries.map(({ name }) => h("span.pill.waiting.mono", name))));
}

views.set("overview", () => [
  h("h1", t("question")),
  h("p.lead", t("lead")),
  site.damaged.length && notice("shaky", h("b", t("damaged", { count: site.damaged.length })),
    h("ul.plain", site.damaged.map(([file, cause]) => h("li", h("code", file), cause)))),
  site.stacks.length ? upgradeCards() : notice("quiet", t("noRuns"), copyable("opfarm run --tier quick")),
  site.stacks.length && section(t("stacks"), groupedBy(site.stacks, hardware).map(stackTable)),
  site.planned.length && section(t("planned"), h("p.muted", t("plannedLead")),
    h("div.card", groupedBy(site.planned, (entry) => entry.device).map(plannedList))),
]);
