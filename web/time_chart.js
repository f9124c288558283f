import { element, setText } from "./dom.js";
import { duration } from "./format.js";

/**
 * @typedef {object} Line
 * @property {string} metric
 * @property {string} label
 * @property {string} color The name of a custom property in the style sheet.
 * @property {boolean} [dashed] A bound, with no area under it.
 * @property {boolean} [band] Marks stretches of time: its values say only where it is drawn.
 */

/** @type {typeof import("chart.js").Chart} The page loads it as a plain script. */
const ChartJs = Reflect.get(window, "Chart");

/** @param {string} name */
const themeColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Whole powers of ten, so that one slow second does not flatten all the others. */
const decadeScale = {
  type: /** @type {const} */ ("logarithmic"),
  suggestedMin: 1e-3,
  suggestedMax: 1e-2,
  /** @param {import("chart.js").Scale} axis */
  afterBuildTicks(axis) {
    const least = Math.floor(Math.log10(axis.min) + 1e-6);
    const most = Math.ceil(Math.log10(axis.max) - 1e-6);
    axis.ticks = Array.from({ length: most - least + 1 }, (_, index) => ({ value: 10 ** (least + index) }));
    Object.assign(axis, { min: 10 ** least, max: 10 ** most });
  },
};

/** Lines over time. Its legend gives their latest values as text. */
export class TimeChart {
  #lines;
  #format;
  #logarithmic;
  #title;
  #latest;
  #chart;

  /**
   * @param {HTMLElement} parent
   * @param {string} title
   * @param {(value: number) => string} format
   * @param {Line[]} lines
   * @param {{logarithmic?: boolean}} scale
   */
  constructor(parent, title, format, lines, { logarithmic = false } = {}) {
    this.#logarithmic = logarithmic;
    this.#lines = lines;
    this.#format = format;
    this.#title = element("h3", "", title);
    this.#latest = lines.map(() => element("b"));
    const legend = lines.map((line, index) => {
      const item = element("li", "", `${line.label} `, this.#latest[index]);
      item.style.setProperty("--swatch", `var(--${line.color})`);
      return item;
    });
    const canvas = element("canvas");
    canvas.setAttribute("role", "img");
    canvas.setAttribute("aria-label", `Chart of ${lines.map((line) => line.label).join(", ")}`);
    const caption = element("figcaption", "bar", this.#title, element("ul", "bar legend", ...legend));
    parent.append(element("figure", "", caption, element("div", "plot", canvas)));
    this.#chart = new ChartJs(canvas, { type: "line", data: { datasets: [] } });
  }

  /** @param {string} title */
  retitle(title) {
    setText(this.#title, title);
  }

  destroy() {
    this.#chart.destroy();
  }

  /**
   * @param {import("./api.js").History} history
   * @param {import("./api.js").GroupHistory} group
   */
  show({ step, points }, group = {}) {
    this.#chart.options = this.#options(step * points);
    this.#lines.forEach((line, index) => {
      const values = group[line.metric] ?? [];
      const latest = values.at(-1) ?? null;
      if (!line.band) setText(this.#latest[index], latest === null ? "–" : this.#format(latest));
      const color = themeColor(line.color);
      this.#chart.data.datasets[index] = Object.assign(this.#chart.data.datasets[index] ?? {}, {
        label: line.label,
        data: values.map((y, at) => ({ x: (at + 1 - values.length) * step, y: y ?? NaN })),
        borderColor: color,
        backgroundColor: `${color}22`,
        borderWidth: line.dashed ? 1.25 : 1.75,
        borderDash: line.dashed ? [5, 4] : [],
        borderJoinStyle: /** @type {const} */ ("round"),
        fill: !line.dashed && !this.#logarithmic,
        // A value between two gaps has no line to show it.
        pointRadius: values.map((_, at) => ((values[at - 1] ?? values[at + 1] ?? null) === null ? 1.5 : 0)),
      });
    });
    this.#chart.update();
  }

  /**
   * @param {number} seconds
   * @returns {import("chart.js").ChartOptions<"line">}
   */
  #options(seconds) {
    const ticks = { color: themeColor("quiet"), font: { family: "system-ui, sans-serif", size: 11 } };
    const wholeTicks = this.#logarithmic ? {} : { precision: 0 };
    const ago = (/** @type {number} */ x) => (x === 0 ? "now" : `${duration(-x)} ago`);
    return {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      plugins: {
        legend: { display: false },
        tooltip: {
          callbacks: {
            title: ([item]) => ago(item.parsed.x),
            label: (item) => `${item.dataset.label}: ${isNaN(item.parsed.y) ? "–" : this.#format(item.parsed.y)}`,
          },
        },
      },
      scales: {
        x: {
          type: "linear",
          min: -seconds,
          max: 0,
          grid: { display: false, drawBorder: false },
          ticks: { ...ticks, align: "inner", stepSize: seconds / (seconds === 300 ? 5 : 3), maxRotation: 0, callback: (x) => ago(Number(x)) },
        },
        y: {
          ...(this.#logarithmic ? decadeScale : { min: 0, suggestedMax: 2 }),
          afterFit: (axis) => (axis.width = 54),
          grid: { color: themeColor("line"), drawBorder: false, tickLength: 0 },
          ticks: { ...ticks, padding: 6, maxTicksLimit: 5, ...wholeTicks, callback: (y) => this.#format(Number(y)) },
        },
      },
    };
  }
}
