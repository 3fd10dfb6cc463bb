// A case's error as a share of its allowance, on a log scale. Outcomes with no finite error sit in a lane above it.
"use strict";

const PLOT = { width: 520, height: 230, left: 62, right: 24, lane: 16, top: 44, bottom: 196 };

const percent = (share) => (share >= 10 ? `${+share.toPrecision(2)}×` : `${+(share * 100).toPrecision(2)}%`);

/** `points` have x from 0 to 1, a state, a share and a title; `labels` are [x, text] pairs. */
function plot(title, points, labels, stepped) {
  const powers = points.filter(({ share }) => share > 0).map(({ share }) => Math.log10(share));
  const low = Math.max(-6, Math.floor(Math.min(-2, ...powers))) - 1, high = Math.min(6, Math.ceil(Math.max(0.1, ...powers)));
  const x = (at) => PLOT.left + 14 + at * (PLOT.width - PLOT.left - PLOT.right - 28);
  const yAt = (power) => PLOT.bottom - ((Math.max(low, Math.min(high, power)) - low) / (high - low)) * (PLOT.bottom - PLOT.top);
  const y = ({ share, state }) => (share > 0 ? yAt(Math.log10(share)) : state === "pass" ? PLOT.bottom : PLOT.lane);
  const rule = (name, at, text) => [
    h(`line.${name}`, { x1: PLOT.left, x2: PLOT.width - PLOT.right, y1: at, y2: at }),
    h("text", { x: PLOT.left - 6, y: at + 4, "text-anchor": "end" }, text),
  ];
  const ticks = Array.from({ length: high - low }, (_, n) => low + 1 + n).filter((power) => high - low < 7 || power % 2 === 0);
  const steps = points.map((p, n) => (n && stepped ? `H${x(p.x)}V${y(p)}` : `${n ? "L" : "M"}${x(p.x)} ${y(p)}`));
  const dot = (point) => {
    const [symbol, tone] = LOOKS[point.state], small = points.length > 24 && point.state === "pass";
    return h(`g.dot.${tone}`, { transform: `translate(${x(point.x)} ${y(point)})` },
      h("title", [point.title, stateName(point.state), point.share && percent(point.share)].filter(Boolean).join(" · ")),
      point.current && h("circle.ring", { r: 12 }), h("circle", { r: small ? 2.5 : 8.5 }), !small && h("text", { y: 3.5 }, symbol));
  };
  return h("figure.card", h("figcaption", title),
    h("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": title },
      rule("rule", PLOT.lane, t("noValue")), rule("rule", PLOT.bottom, "0"),
      ticks.map((power) => (power ? rule("rule", yAt(power), percent(10 ** power)) : rule("limit", yAt(0), t("allowance")))),
      h("path.trace", { d: steps.join("") }), points.map(dot),
      labels.map(([at, text]) => h("text", { x: x(at), y: PLOT.height - 8, "text-anchor": "middle" }, text))));
}

function versionPlot(cells, letters, number) {
  const ran = site.stacks[number].lineage.filter((other) => cells[other] && !["not-run", "no-binding", "outdated"].includes(stateOf(letters[other])));
  const points = ran.map((other, place) => ({
    x: ran.length > 1 ? place / (ran.length - 1) : 0.5,
    state: stateOf(letters[other]),
    share: shareOf(cells[other]),
    title: release(site.stacks[other]),
    current: other === number,
  }));
  const every = Math.ceil(ran.length / 6);
  const label = ({ version, variant }) => (variant && ran.every((n) => site.stacks[n].version === version) ? variant : version);
  const labels = points.map(({ x }, place) => [x, label(site.stacks[ran[place]]).slice(0, 14)]);
  return plot(t("acrossVersions"), points, labels.filter((_, place) => place % every === 0), false);
}

function nightPlot(cell) {
  const history = [...cell.history], [first] = history[0], span = cell.minute - first;
  if (history.at(-1)[0] < cell.minute) history.push([cell.minute, history.at(-1)[1], shareOf(cell)]);
  const points = history.map(([minute, letter, share]) =>
    ({ x: span > 0 ? (minute - first) / span : 0.5, state: stateOf(letter), share, title: dayOf(minute) }));
  const places = dayOf(first) === dayOf(cell.minute) ? [0.5] : span > 4 * 1440 ? [0, 0.5, 1] : [0, 1];
  return plot(t("acrossNights"), points, places.map((at) => [at, dayOf(first + at * span)]), true);
}

function shareOf({ error, allowance }) {
  return error && allowance ? error / allowance : 0;
}
