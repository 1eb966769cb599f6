
// The charts that Plotly draws.

const PART_COLOURS = { Device: "#4f86d9", "Data wait": "#e8963f", Host: "#9aa5b7", "Outside collectives": "#2aa5b0" };
const MOST_SLOW_LABELS = 12;

// Plotly treats HTML tags in its labels as markup, so they are escaped.
function asText(name) {
  return name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function plot(element, traces, { xaxis, yaxis, legend, ...layout }) {
  const axis = { automargin: true, ticks: "outside", tickcolor: theme.card, zeroline: false, gridcolor: theme.band };
  Plotly.newPlot(element, traces, {
    margin: { l: 50, r: 20, t: 34, b: 30 },
    font: { family: "system-ui, sans-serif", size: 12, color: theme.soft },
    paper_bgcolor: theme.card,
    plot_bgcolor: theme.card,
    colorway: [theme.blue, "#e8963f", theme.green, "#d9606a", "#957ad9", "#2aa5b0", "#b89a20", "#888"],
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal", ...legend },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...layout,
  }, { displayModeBar: false, responsive: true });
}

// Bars are placed by index and not by label, since a step or a rank may occur twice.
// `onClick` is given the index of a bar.
function plotParts(element, { title, labels, parts, warmUp = [], slow = [] }, noun, onClick) {
  const x = labels.map((_, index) => index), times = Object.entries(parts);
  const totals = x.map((at) => times.reduce((sum, [, each]) => sum + each[at], 0));
  // A long warm-up would flatten the steady steps, so its bar may run off the top.
  const steadyTop = Math.max(...totals.filter((_, at) => !warmUp.includes(at)), 1);
  const top = Math.min(Math.max(...totals, 1), 2 * steadyTop), unit = unitFor(top);
  const remark = (at) => (warmUp.includes(at) ? " (warm-up)" : slow.includes(at) ? " (slow)" : "");
  const hovertext = x.map((at) => [
    `${noun} ${labels[at]}${remark(at)}: ${formatTime(totals[at])}`,
    ...times.filter(([, each]) => each[at]).map(([name, each]) => `${name} ${formatTime(each[at])}`),
  ].join("<br>"));
  const traces = times.filter(([, each]) => each.some(Boolean)).map(([name, each], index) => ({
    type: "bar", name, x, y: each.map((ns) => ns / UNITS[unit]),
    marker: { color: PART_COLOURS[name], opacity: x.map((at) => (warmUp.includes(at) ? 0.4 : 1)), line: { width: 0 } },
    hovertext, hoverinfo: index ? "none" : "text",
  }));
  const above = (at, text, color) => ({
    x: at, y: Math.min(totals[at], 1.02 * top) / UNITS[unit], yanchor: "bottom", text, showarrow: false, font: { color },
  });
  const isRoomy = element.clientWidth / x.length > 36;
  const tickvals = x.filter((index) => index % Math.ceil((x.length * 100) / (element.clientWidth || 1)) === 0);
  const slack = Math.max(6 - x.length, 0) / 2 + 0.6;
  plot(element, traces, {
    legend: { title: { text: title } },
    barmode: "stack",
    bargap: x.length > 100 ? 0 : 0.25,
    hovermode: "x",
    hoverlabel: { bgcolor: theme.ink, font: { color: theme.card } },
    annotations: [
      ...slow.map((at) => above(at, slow.length > MOST_SLOW_LABELS ? "▾" : "<b>slow</b>", theme.alert)),
      ...(isRoomy ? warmUp.map((at) => above(at, "warm-up", theme.soft)) : []),
    ],
    xaxis: {
      tickvals, ticktext: tickvals.map((at) => `${noun} ${labels[at]}`), tickangle: 0,
      range: [-slack, x.length - 1 + slack], fixedrange: true, showgrid: false,
    },
    yaxis: { ticksuffix: unit, range: [0, (1.16 * top) / UNITS[unit]], fixedrange: true },
  });
  element.on("plotly_click", ({ points }) => onClick(points[0].pointIndex));
}

function plotBytes(element, curves, [first, last]) {
  const most = Math.max(...curves.flatMap((curve) => curve.values).map(Math.abs), 1);
  const power = Math.min(Math.floor(Math.log2(most) / 10), 3), unit = unitFor(last);
  const traces = curves.map(({ name, times, values }) => ({
    type: "scatter", mode: "lines", name: asText(name), line: { shape: "hv", width: 1.5 },
    x: [first, ...times, last].map((ns) => ns / UNITS[unit]),
    y: [times[0] > first ? 0 : values[0], ...values, values.at(-1)].map((bytes) => bytes / 1024 ** power),
  }));
  plot(element, traces, {
    xaxis: { ticksuffix: unit },
    yaxis: {
      ticksuffix: ` ${["B", "KiB", "MiB", "GiB"][power]}`, exponentformat: "none", rangemode: "tozero",
      dtick: most < 8 ? 1 : undefined,  // there is no half of a byte
    },
  });
}
