import { byId, element, setText } from "./dom.js";
import { count, rate } from "./format.js";
import { TimeChart } from "./time_chart.js";

const flow = new TimeChart(byId("flow-chart"), "Requests in, operations out", rate, [
  { metric: "requests", label: "requests", color: "blue" },
  { metric: "backend_operations", label: "backend operations", color: "amber" },
]);

const outcomes = new TimeChart(byId("outcome-chart"), "Where the rest went", rate, [
  { metric: "cache_hits", label: "hits", color: "teal" },
  { metric: "collapsed", label: "joined", color: "blue" },
  { metric: "batched", label: "batched", color: "violet" },
  { metric: "rejected", label: "shed", color: "red" },
]);

/** @param {import("./api.js").Series} series */
const sum = (series = []) => series.reduce((/** @type {number} */ total, value) => total + (value ?? 0), 0);

/**
 * @param {import("./api.js").Stats} stats
 * @param {import("./api.js").History} history
 */
export function showTraffic(stats, history) {
  const gateway = stats.listeners.gateway && history.series.gateway?.[""];
  byId("traffic").hidden = !gateway;
  if (!gateway) return;

  const backends = Object.values(history.series.backend ?? {});
  const batched = gateway.requests?.map((_, at, all) => sum(backends.map((one) => one.batched?.at(at - all.length) ?? 0)));
  flow.show(history, gateway);
  outcomes.show(history, { ...gateway, batched });

  /** @type {[string, import("./api.js").Series | undefined, number][]} */
  const tiles = [
    ["requests", gateway.requests, stats.requests],
    ["operations", gateway.backend_operations, stats.backend_operations],
    ["rejected", gateway.rejected, stats.rejected],
  ];
  for (const [id, series, total] of tiles) {
    setText(byId(`tile-${id}`), rate(series?.at(-1) ?? 0));
    setText(byId(`total-${id}`), `${count(total)} since start`);
  }
  const requests = sum(gateway.requests);
  const spared = Math.min(1, (sum(gateway.cache_hits) + sum(gateway.collapsed)) / requests);
  setText(byId("tile-spared"), requests > 0 ? `${(Math.floor(spared * 1000) / 10).toFixed(1)}%` : "–");
}

/** @typedef {{name: string, requests: number}[]} Ranking Busiest first. */

/**
 * @param {HTMLElement} list
 * @param {Ranking} ranking
 */
function showRanking(list, ranking) {
  list.replaceChildren(
    ...ranking.slice(0, 8).map(({ name, requests }) => {
      const item = element("li", "", element("code", "", name), count(requests));
      item.title = name;
      item.style.setProperty("--share", `${(100 * requests) / ranking[0].requests}%`);
      return item;
    }),
  );
}

/** @param {{hot_keys: Ranking, top_clients: Ranking} | undefined} leaders Absent if there is no gateway. */
export function showLeaders(leaders) {
  byId("leaders").hidden = !leaders;
  showRanking(byId("hot-keys"), leaders?.hot_keys ?? []);
  showRanking(byId("top-clients"), leaders?.top_clients ?? []);
}
