// The files for programs, and the badges.
"use strict";

const FILES = { "api/index.json": "indexFile", "api/suite.json": "suiteFile", "matrix.csv": "csvFile", "summary.md": "summaryFile" };

views.set("machines", () => {
  const file = ([href, key]) => h("li", h("a.mono", { href }, href), h("span.muted", t(key)));
  const stackFiles = (stack) => {
    const badge = `badges/${encodeURIComponent(stack.id)}.svg`, json = `api/stacks/${encodeURIComponent(stack.id)}.json`;
    return h("li", h("a", { href: badge }, h("img", { src: badge, alt: stackName(stack) })), h("a.mono", { href: json }, json));
  };
  return [
    h("h1", t("machinesTitle")), h("p.lead", t("machinesLead")),
    copyable(`opfarm check jittor==1.3.10.0 jittor==1.3.11.0 --results ${quoted(new URL(".", location.href).href)}`),
    section(t("files"), h("ul.cases.card", Object.entries(FILES).map(file))),
    section(t("badges"), h("ul.cases.card", site.stacks.map(stackFiles))),
  ];
});
