const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/**
 * "12,345"
 * @param {number} value
 */
export const count = (value) => whole.format(value);

/**
 * "12.3K"
 * @param {number} value
 */
export const brief = (value) => compact.format(value < 10 ? Math.round(value * 10) / 10 : Math.round(value));

/** @param {number} value */
export const rate = (value) => `${brief(value)}/s`;

/** @type {[number, string][]} */
const units = [[86400, "d"], [3600, "h"], [60, "m"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]];

/** @param {number} seconds */
export function duration(seconds) {
  const [size, unit] = units.find(([least]) => seconds >= least) ?? [1, "s"];
  return `${brief(seconds / size)}${unit}`;
}
