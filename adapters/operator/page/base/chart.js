// Charts over time. This is the only module that knows plotly.js, which is fetched when the first chart is shown.

import { hosted } from "./dom.js";

const COLOURS = { ours: "--accent", good: "--good", warn: "--warn", grave: "--grave", quiet: "--quiet", ink: "--ink" };
const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "reset", showAxisDragHandles: false };
// The page's policy forbids the two style sheets that plotly.js would add, and it skips those whose ids are taken.
// chart.css stands in for the first. The second is for maps.
const STYLE_IDS = ["plotly.js-style-global", "17ae9e42e4fa3e7c06fe95ec91b1119e5a4c05dc79afabe050bbaba88da47580"];

let library = null;

/**
 * A chart, for use among the children of `h`. It is as tall as its `--height`, and drawn again only when it changes.
 *
 * key     What it is of. The reader's zoom and hidden series last until this changes.
 * label   Its name for a screen reader.
 * series  Each is `{ name, points, colour, mark, joined, dash, side, hidden }`, and only `points` is needed.
 *         A point is `[seconds since 1970, value, text to show on hover]`. A null value breaks the line.
 *         With `mark` (a marker symbol, such as "triangle-up") the points stand alone, unless `joined`. On a line, each
 *         value holds until the next. `colour` is a key of COLOURS, and `side` puts a series on a second, unmarked scale.
 * span    The first and last time to show. By default, those of the points.
 */
export const chart = ({ key, label, ...content }) =>
  hosted({ key, class: "graph", role: "img", "aria-label": label }, mount, content);

function mount(node) {
  const box = node.appendChild(document.createElement("div")); // plotly.js sets its classes
  const observer = new ResizeObserver(() => box.data && box.offsetParent && window.Plotly.Plots.resize(box));
  observer.observe(box);
  let wanted = null;

  async function update(content) {
    const given = JSON.stringify([content, colour("ink")]);
    if (given === wanted) return;
    wanted = given;
    const plotly = await (library ??= load()).catch(() => null);
    if (!plotly) box.textContent = "The chart could not be loaded. Reload the page.";
    else if (given === wanted) await plotly.react(box, content.series.map(trace), layout(content), CONFIG);
  }

  function destroy() {
    wanted = null;
    observer.disconnect();
    window.Plotly?.purge(box);
    box.remove();
  }

  return { update, destroy };
}

async function load() {
  for (const id of STYLE_IDS) {
    document.head.append(Object.assign(document.createElement("meta"), { id, className: "no-inline-styles" }));
  }
  await import("../plotly.js");
  return window.Plotly;
}

const variable = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const colour = (name) => variable(COLOURS[name]);
const date = (seconds) => new Date(seconds * 1000); // shown in the reader's time zone

/** plotly.js reads tags and entities in any text, so both are escaped. */
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function trace({ name = "", points, colour: named = "ours", mark, joined, dash, side, hidden }) {
  const color = colour(named);
  return {
    uid: [...name].map((letter) => letter.codePointAt(0)).join("-"), // it becomes part of a CSS selector
    name: plain(name),
    showlegend: Boolean(name),
    visible: hidden ? "legendonly" : true,
    x: points.map(([at]) => date(at)),
    y: points.map(([, value]) => value),
    text: points.map(([, , text]) => plain(text ?? name)),
    hoverinfo: "x+y+text",
    yaxis: side ? "y2" : "y",
    mode: joined ? "lines+markers" : mark || points.length === 1 ? "markers" : "lines",
    marker: { color, symbol: mark, size: mark && !joined ? 12 : 6, line: { color: variable("--card"), width: 1 } },
    // Marks are joined by a pale band, through which a line at the same value still shows.
    line: joined ? { color: `${color}55`, width: 6 } : { color, dash, width: 1.75, shape: "hv" },
    cliponaxis: false,
  };
}

function layout({ series, span }) {
  const axis = { gridcolor: variable("--rule"), zerolinecolor: variable("--edge"), automargin: true };
  const values = { ...axis, fixedrange: true, nticks: 6, ticklabelstandoff: 6 };
  return {
    uirevision: true,
    margin: { l: 0, r: 8, t: 8, b: 0 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("quiet") },
    hoverlabel: { bgcolor: variable("--card"), bordercolor: variable("--edge"), font: { color: colour("ink") } },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger must still scroll the page
    showlegend: series.some(({ name }) => name),
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: { ...axis, type: "date", showgrid: false, tickangle: 0, range: span?.map(date), hoverformat: "%b %-d, %X" },
    yaxis: { ...values, hoverformat: ".4~f" },
    yaxis2: { overlaying: "y", visible: false, fixedrange: true, hoverformat: ",.4~f" },
  };
}
