"use strict";

// The page holds sparse bins, in the order of fields that page.go writes. What is
// drawn is made from them afresh for each zoom, so detail appears as one closes in.
for (const direction of report.directions) {
  direction.bins = direction.bins.map(([index, offered, shaped, marked, dropped, delay, maxBacklog, lastBacklog, firstTokens, minTokens, lastTokens]) =>
    ({ middle: (index + 0.5) * direction.width, offered, shaped, marked, dropped, delay, maxBacklog, lastBacklog, firstTokens, minTokens, lastTokens }));
}
const finestStep = Math.max(...report.directions.map(direction => direction.width));
const endTime = Math.max(finestStep, ...report.directions.map(direction => direction.bins.length ? direction.bins.at(-1).middle + direction.width / 2 : 0));

// stepFor returns a whole number of every direction's bins that cuts a span into at most so many columns.
function stepFor(span, columns) {
  return finestStep * 2 ** Math.max(0, Math.ceil(Math.log2(span / columns / finestStep)));
}

// resample returns a direction's values for each step from one time to another.
function resample(direction, from, to, step) {
  const view = { time: [], offered: [], shaped: [], marked: [], dropped: [], delay: [], backlog: [], tokens: [] };
  const perSecond = (direction.inPackets ? 1 : 8) / step;
  const first = Math.floor(from / step), bins = direction.bins;
  let next = 0;
  while (next < bins.length && bins[next].middle < first * step) next++;

  for (let column = first; column <= Math.ceil(to / step); column++) {
    const before = bins[next - 1], inside = [];
    while (next < bins.length && bins[next].middle < (column + 1) * step) inside.push(bins[next++]);
    const sum = field => inside.reduce((total, bin) => total + bin[field], 0);
    const all = field => inside.map(bin => bin[field]);

    view.time.push(column * step);
    view.offered.push(sum("offered") * perSecond);
    view.shaped.push(sum("shaped") * perSecond);
    view.marked.push(sum("marked"));
    view.dropped.push(sum("dropped"));
    view.backlog.push(Math.max(before?.lastBacklog ?? 0, ...all("maxBacklog")));
    view.delay.push(Math.max(0, ...all("delay")));
    view.tokens.push(inside.length ? Math.min(...all("minTokens")) : tokensBetween(before, bins[next], (column + 0.5) * step));
  }
  return view;
}

function tokensBetween(before, after, time) {
  if (!before || !after) return null;
  const part = (time - before.middle) / (after.middle - before.middle);
  return before.lastTokens + part * (after.firstTokens - before.lastTokens);
}

function withPrefix(value, unit) {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log10(Math.abs(value) || 1) / 3)));
  return `${Number((value / 1000 ** power).toPrecision(3))} ${["", "k", "M", "G", "T"][power]}${unit}`.trim();
}

const timeUnits = [[31536000, "y"], [86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]];

function duration(seconds) {
  const [length, name] = timeUnits.find(([length]) => seconds >= (length > 1 ? 5 * length : length)) ?? timeUnits.at(-1);
  return seconds ? `${Number((seconds / length).toPrecision(3))} ${name}` : "0";
}

// instant names a time finely enough to tell it from one a step away.
function instant(seconds, step) {
  const [length, name] = timeUnits.find(([length]) => length > 1 ? step >= length : endTime >= length) ?? timeUnits.at(-1);
  const decimals = Math.max(0, Math.ceil(-Math.log10(step / length))) + 1;
  return `${Number((seconds / length).toFixed(decimals))} ${name}`;
}
