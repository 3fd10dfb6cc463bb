// Ops against stacks. The grid is built once; a filter only repaints the cells that it changes.
"use strict";

const PRESENT = site.states.filter((state) => site.stacks.some((stack) => stack.counts[state]));
const ANY_FINDING = "findings";
const LIMIT = site.states.indexOf("limit");

function selectedStacks(filter) {
  const fits = (stack) => ["device", "chip", "framework"].every((key) => !filter[key] || stack[key] === filter[key]);
  return [...site.stacks.keys()].filter((n) => fits(site.stacks[n]) && (!filter.stack || site.stacks[n].id === filter.stack));
}

function caseTest(matrix, filter) {
  const words = (filter.q ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const members = filter.workload && new Set(site.workloads.includes(filter.workload) ? matrix.workloads[filter.workload] : []);
  return (number) => {
    const [, , dtype, mode] = matrix.parts[number];
    return (!filter.dtype || dtype === filter.dtype) && (!filter.mode || mode === filter.mode)
      && (!members || members.has(number)) && words.every((word) => matrix.cases[number].toLowerCase().includes(word));
  };
}

/** For each state's rank, whether the outcome filter lets it through. */
function wantedRanks({ outcome: wanted }) {
  return site.states.map((state) => !wanted || (wanted === ANY_FINDING ? isFinding(state) : state === wanted));
}

/** A limit of the stack would cover every op. So it shows for a model that needs it, or where there is nothing else. */
function summarise(column, numbers, wanted, isForModel) {
  const found = worstOf(column, numbers, wanted);
  if (found.state !== "limit" || isForModel) return found;
  const rest = worstOf(column, numbers, wanted.with(LIMIT, false));
  return rest.state && site.states.indexOf(rest.state) <= site.states.indexOf("pass") ? { ...rest, partial: true } : found;
}

function worstOf(column, numbers, wanted) {
  let worst = site.states.length, count = 0, total = 0, partial = false;
  for (const number of numbers) {
    const code = column.charCodeAt(number);
    if (code === 32) continue;
    total++;
    partial ||= code < 97; // never run, or outdated
    const rank = (code | 32) - 97;
    if (!wanted[rank] || rank > worst) continue;
    count = rank < worst ? 1 : count + 1;
    worst = rank;
  }
  return { state: site.states[worst], count, total, partial };
}

function paint(cell, { state, count, total, partial }) {
  const key = `${state} ${count} ${total} ${partial}`;
  if (cell.painted === key) return;
  cell.painted = key;
  cell.className = state ? `cell ${LOOKS[state][1]}${partial ? " partial" : ""}` : "cell empty";
  cell.textContent = state ? LOOKS[state][0] + (isFinding(state) ? ` ${count}` : "") : "";
  cell.title = state ? `${stateName(state)} ${count}/${total}` : t("noResult");
  cell.ariaLabel = cell.title;
}

class Grid {
  constructor(matrix, compileOnly, onopen) {
    Object.assign(this, { matrix, compileOnly });
    this.head = h("div.row.head", { role: "row" });
    this.rows = matrix.ops.map(([op]) => h("div.row", { role: "row" }, h("div.op.mono", { role: "rowheader", title: op }, op)));
    this.rows.forEach((row, index) => Object.assign(row, { op: matrix.ops[index][0], cells: [] }));
    const open = ({ target }) => target.matches(".cell") && onopen(target.parentNode.op, site.stacks[target.stack].id);
    const onkeydown = (event) => this.steer(event, open);
    const onfocusin = ({ target }) => target.matches(".cell") && this.setTabStop(target);
    const attributes = { role: "grid", "aria-label": t("matrix"), onclick: open, onkeydown, onfocusin };
    this.element = h("div.grid", attributes, this.head, this.rows);
  }

  /** Returns how many ops are left. */
  show(filter) {
    const stacks = selectedStacks(filter).filter((n) => !!site.stacks[n].settings.compile_only === this.compileOnly);
    const fits = caseTest(this.matrix, filter), wanted = wantedRanks(filter);
    const rearranged = String(stacks) !== this.arranged;
    if (rearranged) this.arrange(stacks);
    this.rows.forEach((row, index) => {
      const numbers = this.matrix.ops[index][1].filter(fits);
      const found = stacks.map((stack) => summarise(this.matrix.columns[stack], numbers, wanted, filter.workload));
      row.hidden = !found.some(({ state }) => state);
      if (rearranged) fill(row, row.firstChild, stacks.map((stack) => this.cell(row, stack)));
      if (!row.hidden) stacks.forEach((stack, place) => paint(row.cells[stack], found[place]));
    });
    this.shown = this.rows.filter((row) => !row.hidden);
    this.element.hidden = !this.shown.length;
    if (this.shown.length) this.setTabStop(this.shown[0].children[1]);
    return this.shown.length;
  }

  cell(row, stack) {
    return (row.cells[stack] ??= Object.assign(h("div", { role: "gridcell", tabindex: -1 }), { stack }));
  }

  arrange(stacks) {
    this.arranged = String(stacks);
    this.element.style.setProperty("--columns", stacks.length);
    fill(this.head, h("div.op", { role: "columnheader" }, t(this.compileOnly ? "header" : "op")), stacks.map((number) => {
      const stack = site.stacks[number];
      const title = `${stackName(stack)}\n${hardware(stack)}`;
      return h("div.column", { role: "columnheader", title }, h("span", stack.framework), h("b", stack.version),
        h("span", `${stack.device} ${stack.family}`), stack.variant && h("span", stack.variant),
        stack.setupError ? h("em", stateName("setup-error")) : isStale(stack.started) && h("em", t("stale")));
    }));
  }

  setTabStop(cell) {
    if (this.tabStop) this.tabStop.tabIndex = -1;
    (this.tabStop = cell).tabIndex = 0;
  }

  steer(event, open) {
    const cell = event.target, row = cell.parentNode;
    if (!cell.matches(".cell") || event.altKey || event.ctrlKey || event.metaKey) return;
    const place = [...row.children].indexOf(cell), line = this.shown.indexOf(row);
    const down = (rows) => this.shown[Math.max(0, Math.min(this.shown.length - 1, line + rows))].children[place];
    const next = {
      ArrowUp: down(-1), ArrowDown: down(1), PageUp: down(-15), PageDown: down(15),
      ArrowLeft: row.children[Math.max(1, place - 1)], ArrowRight: cell.nextSibling ?? cell,
      Home: row.children[1], End: row.lastChild,
    }[event.key];
    if (next) next.focus();
    else if (event.key === "Enter" || event.key === " ") open(event);
    else return;
    event.preventDefault();
  }
}

async function cellContent(matrix, op, id, filter) {
  const number = stackNumber(id), stack = site.stacks[number];
  const numbers = matrix.ops.find(([name]) => name === op)?.[1];
  if (!stack || !numbers) return notice("shaky", t("noSuch", { name: stack ? op : id }));
  const cells = await loadOp(matrix, op), column = matrix.columns[number], wanted = wantedRanks(filter);
  const rank = (n) => site.states.indexOf(stateOf(column[n]));
  const wrongness = (n) => cells[matrix.cases[n]][number].wrongness ?? 0;
  const chosen = numbers.filter(caseTest(matrix, filter));
  const missing = chosen.filter((n) => column[n] === "?").length;
  const item = (n) => {
    const caseId = matrix.cases[n];
    return h("li", caseLink(caseId, stack, caseId.slice(op.length + 1)), outcome(stateOf(column[n])),
      h("div.detail", cells[caseId][number].detail));
  };
  return [
    h("h2.mono", op), h("p.muted", `${stackName(stack)} · ${hardware(stack)}`),
    stack.setupError && setupErrorOf(stack),
    h("ul.cases", chosen.filter((n) => wanted[rank(n)]).sort((a, b) => rank(a) - rank(b) || wrongness(b) - wrongness(a)).map(item)),
    missing && h("p.muted", t("missing", { count: missing })),
  ];
}

function filterForm(matrix, params, oninput) {
  const among = (name, values) =>
    choice(name, t(name), [["", t("all")], ...[...new Set(values)].filter(Boolean).sort().map((v) => [v, v])], params[name]);
  const outcomes = [["", t("all")], [ANY_FINDING, t("anyFinding")], ...PRESENT.map((state) => [state, stateName(state)])];
  const search = h("input", { name: "q", type: "search", value: params.q, placeholder: "matmul float16", autocomplete: "off" });
  return h("form.filters", { oninput, onsubmit: (event) => event.preventDefault() },
    h("label.field.wide", h("span", t("search")), search),
    ["device", "chip", "framework"].map((key) => among(key, site.stacks.map((stack) => stack[key]))),
    among("dtype", matrix.parts.map((parts) => parts[2])), among("mode", matrix.parts.map((parts) => parts[3])),
    among("workload", site.workloads), choice("outcome", t("outcome"), outcomes, params.outcome),
    params.stack && choice("stack", t("stack"), [["", t("all")], ...stackOptions()], params.stack));
}

views.set("matrix", async (params) => {
  const matrix = await loadMatrix();
  const filter = () => Object.fromEntries(new FormData(form));
  const status = h("span.muted", { role: "status" });
  const dialog = h("dialog", {
    "aria-label": t("cases"),
    onattached: () => params.op && open(params.op, params.on),
    // The event comes late, when the next cell may already be open.
    onclose: () => dialog.isConnected && !dialog.open && remember({ op: "", on: "" }),
    onclick: ({ target }) => target === dialog && dialog.close(),
  });
  const open = async (op, on) => {
    const content = await cellContent(matrix, op, on, filter()).catch((error) => notice("wrong", error.message));
    if (!dialog.isConnected) return;
    remember({ op, on });
    fill(dialog, h("div.sheet", h("button.close", { onclick: () => dialog.close() }, t("close")), content)).showModal();
  };
  const grids = [false, true].map((compileOnly) => new Grid(matrix, compileOnly, open));
  const refresh = () => {
    const count = grids.reduce((sum, grid) => sum + grid.show(filter()), 0);
    fill(status, count ? t("opsShown", { count, all: matrix.ops.length }) : t("noMatch"));
  };
  const form = filterForm(matrix, params, () => {
    remember(filter());
    refresh();
  });
  refresh();
  const legend = h("div.counts.small", PRESENT.map((state) => outcome(state)),
    h("span.outcome", h("span.mark.good.partial", "✓"), t("partial")));
  return [h("h1.unseen", t("matrix")), form, h("div.legend", legend, status), grids.map((grid) => grid.element), dialog];
});
