import type { Axis } from "./marks";

/** From a value on an axis to a pixel between `from` and `to`. */
export function scaleOf(axis: Axis, from: number, to: number): (value: number) => number {
  const warp = axis.is_log ? Math.log10 : (value: number) => value;
  const [low, high] = [warp(axis.low), warp(axis.high)];
  return (value) => from + ((warp(value) - low) / (high - low)) * (to - from);
}

/** About `wanted` round values: powers of ten, or multiples of 1, 2 or 5 times one. */
export function ticksOf({ ticks, low, high, is_log }: Axis, wanted: number): number[] {
  if (ticks) return ticks;
  if (is_log) return multiples(Math.log10(low), Math.log10(high), 1).map((power) => 10 ** power);
  const rough = (high - low) / Math.max(wanted, 2);
  const power = 10 ** Math.floor(Math.log10(rough));
  const factor = [1, 2, 5].find((each) => each * power >= rough) ?? 10;
  return multiples(low, high, factor * power);
}

export function tickText(value: number): string {
  return String(Number(value.toPrecision(6))).replace("-", "−");
}

function multiples(low: number, high: number, step: number): number[] {
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * step);
}
