// Draws the charts of a report. A library that the page does not hold is fetched, once.
// deno-lint-ignore-file no-unused-vars -- the page calls them
const chartLibraries = new Map();

function loadChartLibrary(url) {
  if (!chartLibraries.has(url)) {
    chartLibraries.set(
      url,
      new Promise((onload, fail) => {
        const onerror = () => fail(new Error(`${url} cannot be reached`));
        document.head.append(
          Object.assign(document.createElement("script"), { src: url, onload, onerror }),
        );
      }),
    );
  }
  return chartLibraries.get(url);
}

async function drawPlotly(element, figure) {
  if (!globalThis.Plotly) await loadChartLibrary("https://cdn.plot.ly/plotly-3.0.1.min.js");
  await Plotly.newPlot(element, { ...figure, config: { responsive: true, ...figure.config } });
}

async function drawVega(element, specification) {
  for (const name of ["vega@6", "vega-lite@6", "vega-embed@7"]) {
    await loadChartLibrary(`https://cdn.jsdelivr.net/npm/${name}`);
  }
  await vegaEmbed(element, specification);
}

function drawChart(draw, data) {
  const element = document.currentScript.previousElementSibling;
  draw(element, data).catch((error) => {
    element.className = "note";
    element.textContent = `This chart cannot be drawn: ${error.message}.`;
  });
}
