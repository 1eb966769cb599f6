
// The charts that Plotly draws.

const PART_COLOURS = { Device: "#4f86d9", "Data wait": "#e8963f", Host: "#aab3c2" };

// Plotly reads tags in its labels.
function asText(name) {
  return name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function plot(element, traces, { xaxis, yaxis, ...layout }) {
  const axis = { automargin: true, ticks: "outside", tickcolor: "#fff", zeroline: false, gridcolor: "#eef0f4" };
  Plotly.newPlot(element, traces, {
    margin: { l: 50, r: 20, t: 30, b: 30 },
    font: { family: "system-ui, sans-serif", size: 12, color: SOFT },
    colorway: [BLUE, "#e8963f", "#3d8f5b", "#c4505a", "#7d62c4", "#2a9aa5", "#a68a1c", "#777"],
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...layout,
  }, { displayModeBar: false, responsive: true });
}

// Bars lie by position, since a step or a rank may occur twice.
function plotParts(element, { labels, parts }, noun) {
  const unit = unitFor(Math.max(...Object.values(parts).flat()));
  const x = labels.map((_, index) => index);
  const traces = Object.entries(parts).map(([name, times]) => ({
    type: "bar", name, x, y: times.map((ns) => ns / UNITS[unit]),
    marker: { color: PART_COLOURS[name] },
    hovertext: times.map((ns, at) => `${noun} ${labels[at]}<br>${name} ${formatTime(ns)}`),
    hoverinfo: "text",
  }));
  const tickvals = x.filter((index) => index % Math.ceil(x.length / 12) === 0);
  const slack = Math.max(6 - x.length, 0) / 2 + 0.6;
  plot(element, traces, {
    barmode: "stack",
    bargap: x.length > 100 ? 0 : 0.25,
    xaxis: {
      tickvals, ticktext: tickvals.map((at) => `${noun} ${labels[at]}`),
      range: [-slack, x.length - 1 + slack],
    },
    yaxis: { ticksuffix: unit },
  });
}

function plotBytes(element, curves, [first, last]) {
  const most = Math.max(...curves.flatMap((curve) => curve.values).map(Math.abs), 1);
  const power = Math.min(Math.floor(Math.log2(most) / 10), 3), unit = unitFor(last);
  const traces = curves.map(({ name, times, values }) => ({
    type: "scatter", mode: "lines", name: asText(name), line: { shape: "hv", width: 1.5 },
    x: [first, ...times, last].map((ns) => ns / UNITS[unit]),
    y: [0, ...values, values.at(-1)].map((bytes) => bytes / 1024 ** power),
  }));
  plot(element, traces, {
    xaxis: { ticksuffix: unit },
    yaxis: { ticksuffix: ` ${["B", "KB", "MB", "GB"][power]}`, exponentformat: "none" },
  });
}
