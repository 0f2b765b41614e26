"use strict";

const theme = getComputedStyle(document.documentElement);
const colour = name => theme.getPropertyValue(`--${name}`).trim();
const stepped = uPlot.paths.stepped({ align: 1 });

const area = (label, field, shade = "30") => ({ label, pick: view => view[field], stroke: colour(field), fill: colour(field) + shade, paths: stepped });
const level = (label, name, value) => ({ label, pick: view => view.time.map(() => value), stroke: colour(name), dash: [6, 4], width: 1.25 });

// Each kind of chart is drawn once for every direction. Directions with the same unit share a scale.
const kinds = [
  {
    title: "Rate", note: "offered, and let through", height: 210,
    unit: direction => direction.inPackets ? "pps" : "bit/s",
    series: direction => {
      const scale = direction.inPackets ? 1 : 8;
      return [
        { ...area("offered", "offered", "40"), width: 1 }, area("shaped", "shaped", "50"),
        direction.rate && level("rate r", "rate", direction.rate * scale), direction.pace && level("pace p", "pace", direction.pace * scale),
      ].filter(Boolean);
    },
  },
  {
    title: "Tokens", note: "the lowest level in each step", needed: report.directions.some(direction => direction.bucket),
    unit: direction => direction.bucket?.inPackets ? "" : "B", absent: "This policy has no shared token bucket.",
    series: ({ bucket }) => bucket && [
      { ...area(bucket.class ? `tokens of ${bucket.class}` : "tokens", "tokens"), paths: undefined }, level("burst b", "rate", bucket.burst),
    ],
  },
  { title: "Drops and marks", note: "packets in each step", unit: () => "", series: () => [area("marked", "marked", "70"), area("dropped", "dropped", "70")] },
  { title: "Backlog", note: "the most waiting in each step", unit: () => "B", series: () => [area("waiting", "backlog")] },
  { title: "Delay", note: "the longest wait of a packet leaving", unit: () => "s", series: () => [area("delay", "delay")] },
];

const charts = [];
let shown = { from: 0, to: endTime, step: finestStep };

const format = (value, unit) => value == null ? "" : unit === "s" ? duration(value) : withPrefix(value, unit);

function element(parent, tag, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

function section(title, note) {
  const card = element(document.getElementById("charts"), "section");
  element(element(card, "h2", title), "small", note);
  return Object.assign(element(card, "div"), { className: "directions" });
}

function axis(options) {
  const line = { stroke: colour("line"), width: 1 };
  return { stroke: colour("faint"), font: "11px system-ui, sans-serif", grid: line, ticks: { ...line, size: 4 }, ...options };
}

function plotIn(figure, height, unit, options, xAxis, xSeries) {
  const plot = new uPlot({
    ...options, width: figure.clientWidth, height, padding: [10, 20, 0, 0],
    series: [xSeries, ...options.series.map(series => ({ width: 1.5, points: { show: false }, value: (_, value) => format(value, unit), ...series }))],
    axes: [axis({ size: 26, ...xAxis }), axis({ size: 70, space: 34, values: (_, ticks) => ticks.map(tick => tick ? format(tick, unit) : "0") })],
  }, options.data, figure);
  new ResizeObserver(() => plot.setSize({ width: figure.clientWidth, height })).observe(figure);
  return plot;
}

function addTimeChart(kind, direction, figure) {
  const chart = { kind, direction, unit: kind.unit(direction), series: kind.series(direction), range: [0, 1] };
  if (!chart.series) return element(figure, "p", kind.absent).classList.add("hint");
  const fineTicks = [-6, -5, -4, -3, -2, -1].flatMap(power => [1, 2, 5].map(digit => Number(`${digit}e${power}`)));
  const clockTicks = timeUnits.filter(([length]) => length >= 1).flatMap(([length]) => [1, 2, 5, 10, 20].map(count => count * length));
  const centuryTicks = [50, 100, 200].map(years => years * timeUnits[0][0]);
  chart.plot = plotIn(figure, kind.height ?? 130, chart.unit, {
    series: chart.series,
    scales: { x: { time: false, range: () => [shown.from, shown.to] }, y: { range: () => chart.range } },
    cursor: { y: false, sync: { key: "time", filters: { pub: type => type === "mousemove" || type === "mouseleave" } }, drag: { setScale: false }, bind: { dblclick: () => () => zoom(0, endTime) } },
    hooks: {
      setSelect: [plot => {
        const { left, width } = plot.select;
        plot.setSelect({ width: 0 }, false);
        if (width > 3) zoom(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
      }],
    },
  }, {
    space: () => shown.from > 100 * (shown.to - shown.from) ? 120 : 56,
    incrs: [...fineTicks, ...clockTicks, ...centuryTicks].sort((a, b) => a - b),
    values: (_, ticks, __, ___, step) => ticks.map(tick => instant(tick, step)),
  }, { label: " ", value: (_, time) => time == null ? "" : instant(time, shown.step) });
  charts.push(chart);
}

// The percentile axis counts nines, so that the tail gets room.
function addPercentileChart() {
  const nines = percent => -Math.log10(1 - percent / 100);
  const percent = x => `${Number((100 - 100 / 10 ** x).toFixed(2))}%`;
  const colours = ["delay", "shaped", "tokens", "pace", "marked", "dropped", "backlog", "offered"].map(colour);
  const figure = element(section("Delay percentiles", "over the whole capture"), "figure");
  plotIn(figure, 160, "s", {
    data: [report.percentiles.map(nines), ...report.directions.map(direction => direction.percentiles)],
    series: report.directions.map((direction, i) => ({ label: direction.name, width: 2, stroke: colours[i % colours.length], dash: i < colours.length ? [] : [6, 4] })),
    scales: { x: { time: false }, y: { range: (_, __, top) => [0, top * 1.1 || 1e-3] } },
    cursor: { y: false },
  }, { splits: () => [0, 50, 90, 99, 99.9].map(nines), values: (_, ticks) => ticks.map(percent) },
  { label: " ", value: (_, x) => x == null ? "" : percent(x) });
}

function zoom(from, to) {
  const span = Math.min(endTime, Math.max(to - from, 8 * finestStep));
  from = Math.max(0, Math.min((from + to - span) / 2, endTime - span));
  const pixelsPerStep = 3, columns = Math.max(120, Math.min(...charts.map(chart => chart.plot.width)) / pixelsPerStep);
  shown = { from, to: from + span, step: stepFor(span, columns) };
  document.getElementById("resolution").textContent = `Each step is ${duration(shown.step)}.`;

  const views = new Map(report.directions.map(direction => [direction, resample(direction, shown.from, shown.to, shown.step)]));
  for (const chart of charts) chart.values = chart.series.map(series => series.pick(views.get(chart.direction)));
  for (const chart of charts) {
    const alike = charts.filter(other => other.kind === chart.kind && other.unit === chart.unit).flatMap(other => other.values.flat());
    chart.range = [Math.min(0, ...alike), Math.max(...alike, 0) * 1.08 || (chart.unit === "s" ? 1e-3 : 4)];
    chart.plot.setData([views.get(chart.direction).time, ...chart.values]);
  }
}

function move(scale, shift) {
  const span = shown.to - shown.from, middle = shown.from + span * (0.5 + shift);
  zoom(middle - span * scale / 2, middle + span * scale / 2);
}

document.getElementById("charts").classList.toggle("single", report.directions.length === 1);
for (const kind of kinds.filter(kind => kind.needed !== false)) {
  const grid = section(kind.title, kind.note);
  const figures = report.directions.map(() => element(grid, "figure")); // all first, so that each has its final width
  report.directions.forEach((direction, i) => {
    if (report.directions.length > 1) element(figures[i], "h3", direction.name);
    addTimeChart(kind, direction, figures[i]);
  });
}
addPercentileChart();
for (const [id, action] of Object.entries({
  "zoom-in": () => move(0.5, 0), "zoom-out": () => move(2, 0), earlier: () => move(1, -0.4), later: () => move(1, 0.4), reset: () => zoom(0, endTime),
})) document.getElementById(id).addEventListener("click", action);
zoom(0, endTime);
