import { ViewList, byId, element, setBadge, setText } from "./dom.js";
import { brief, count, duration } from "./format.js";
import { TimeChart } from "./time_chart.js";

/** @param {string} name */
function makeCard(name) {
  const circuit = element("span", "badge");
  const summary = element("span", "quiet");
  const charts = element("div", "pair");
  const permits = new TimeChart(charts, "Permits", brief, [
    { metric: "limit", label: "limit", color: "quiet", dashed: true },
    { metric: "in_use", label: "in use", color: "blue" },
    { metric: "circuit_open", label: "circuit open", color: "red", band: true },
  ]);
  const latency = new TimeChart(charts, "Latency", duration, [
    { metric: "latency_seconds.p50", label: "p50", color: "teal" },
    { metric: "latency_seconds.p99", label: "p99", color: "violet" },
  ], { logarithmic: true });
  const root = element("article", "card stack", element("div", "bar", element("h3", "", name), circuit, summary), charts);
  const destroy = () => [permits, latency].forEach((chart) => chart.destroy());
  return { root, circuit, summary, permits, latency, destroy };
}

const cards = new ViewList(byId("backend-cards"), makeCard);

/**
 * @param {import("./api.js").Stats} stats
 * @param {import("./api.js").History} history
 */
export function showBackends({ backends = {} }, history) {
  const names = Object.keys(backends).filter((name) => history.series.backend?.[name]);
  const total = Object.keys(backends).length;
  byId("more-backends").hidden = names.length === total;
  setText(byId("more-backends"), `These are ${names.length} of ${count(total)} backends; /stats has them all.`);
  byId("backends").hidden = names.length === 0;
  cards.show(names, (card, name) => {
    const now = backends[name];
    if (now.circuit_open) setBadge(card.circuit, "circuit open", "bad");
    else if (now.limit < now.initial_limit) setBadge(card.circuit, "limit lowered", "warning");
    else setBadge(card.circuit, "circuit closed", "good");
    setText(card.summary, `${count(now.waiting)} waiting · peak ${now.peak_in_use} of ${now.max_concurrency} permits`);
    const series = history.series.backend?.[name];
    const openings = series?.circuit_open?.map((open) => (open ? now.initial_limit : null));
    card.permits.show(history, { ...series, circuit_open: openings });
    card.latency.show(history, series);
  });
}
