/* Operates the page as a user would, and returns measurements. test_browser.py runs it as the body of an async function. */
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const findMaps = (titlePart) => queryAll(".map").filter((element) => element.dataset.title.includes(titlePart));
const getLabels = (view, kind) => view.labels.filter((label) => label.kind === kind);

function dispatchPointerEvent(target, eventType, x, y) {
  const { left, top } = target.getBoundingClientRect();
  target.dispatchEvent(new PointerEvent(eventType, { clientX: left + x, clientY: top + y, bubbles: true }));
}

/* Return the fraction of the pixels whose colour matches, and their mean x as a fraction of the width. */
function measureColour(canvas, isMatch) {
  const context = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  context.drawImage(canvas, 0, 0);
  const pixels = context.getImageData(0, 0, canvas.width, canvas.height).data;
  let count = 0;
  let sumX = 0;
  for (let index = 0; index < pixels.length; index += 4) {
    if (pixels[index + 3] && isMatch(pixels[index], pixels[index + 1], pixels[index + 2])) {
      count += 1;
      sumX += (index / 4) % canvas.width;
    }
  }
  return { fraction: (4 * count) / pixels.length, meanX: sumX / count / canvas.width };
}
const isPurple = (red, green, blue) => red < 180 && green < red - 25 && green < blue - 25;
const isMagenta = (red, green, blue) => (red - 181) ** 2 + (green - 54) ** 2 + (blue - 122) ** 2 < 64;

dispatchEvent(new Event("beforeprint"));
await sleep(100);
const measurements = {
  collapsedCount: queryAll("details:not([open])").length,
  brokenImageCount: [...document.images].filter((image) => !image.naturalWidth).length,
  overflowPixels: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  tables: queryAll(".scroll").map((container) => ({
    isSummary: Boolean(container.querySelector(".answers")),
    overflows: container.scrollWidth > container.clientWidth + 1,
    hasHint: getComputedStyle(container, "::before").content.includes("Scroll"),
  })),
  captions: queryAll(".animal").map((section) =>
    [section.querySelector("h3"), ...queryAll("figcaption, h4", section)].map((element) => element.textContent),
  ),
  monthlyReceivers: findMaps(": Use in each month").map((element) => [
    element.dataset.title,
    Object.fromEntries(mapViews.get(element).receivers.map(({ name, hasDetections }) => [name, hasDetections])),
  ]),
  coreFractions: findMaps("")
    .filter((element) => mapViews.get(element).raster?.isDilatable)
    .map((element) => measureColour(element.firstChild, isPurple).fraction),
  zoneLabelExtents: [...mapViews.values()].flatMap((view) =>
    getLabels(view, "zone").map(({ text, bounds: [left, top, right, bottom] }) => [
      text,
      view.toCells(left, top)[0],
      view.toCells(right, bottom)[0],
    ]),
  ),
};

const [siteElement] = findMaps("The study area");
const siteMap = mapViews.get(siteElement);
const eastReceiver = siteMap.receivers.find(({ name }) => name === "East");
dispatchPointerEvent(siteMap.canvas, "pointermove", ...siteMap.toScreen(eastReceiver.x, eastReceiver.y));
measurements.readout = siteElement.querySelector(".readout").textContent;
measurements.labels = siteMap.labels.map(({ kind, text }) => [kind, text]);

const getView = () => ({ width: siteMap.widthInCells, x: siteMap.centre[0], y: siteMap.centre[1], scale: siteMap.scale });
measurements.views = { initial: getView() };
siteElement.querySelector("[value='+']").click();
measurements.views.zoomed = getView();
dispatchPointerEvent(siteMap.canvas, "pointerdown", 100, 100);
dispatchPointerEvent(siteMap.canvas, "pointermove", 130, 100);
dispatchPointerEvent(siteMap.canvas, "pointerup", 130, 100);
measurements.views.dragged = getView();
siteElement.querySelector("[value=Home]").click();
measurements.views.reset = getView();

const searchBox = siteElement.closest("figure").querySelector(".map-search input");
measurements.searches = ["lat", "no such", ""].map((query) => {
  searchBox.value = query;
  searchBox.dispatchEvent(new Event("input"));
  return {
    output: searchBox.nextElementSibling.textContent,
    labels: getLabels(siteMap, "search-result").map(({ text }) => text),
    centre: siteMap.centre,
  };
});

// Two very small zones with space for only one label. Only the second has detections.
const originalZones = siteMap.site.zones;
siteMap.site.zones = originalZones.slice(0, 2).map((zone) => ({ ...zone, anchor: [eastReceiver.x, eastReceiver.y] }));
siteMap.receivers = [eastReceiver];
delete siteMap.rankedZones;
siteMap.fitBounds([-300, -200, 300, 200]);
siteMap.draw();
measurements.smallZoneLabels = getLabels(siteMap, "zone").map(({ text }) => text);
siteMap.site.zones = originalZones;

function createPlayerDriver(figure) {
  const [slider, button, output, canvas, timeline] = ["input", ".controls button", "output", ".map canvas", ".timeline"].map(
    (selector) => figure.querySelector(selector),
  );
  /* Move the slider to `fraction` of its range, and measure the frame. */
  function measureFrame(fraction) {
    slider.value = Number(slider.min) + fraction * (slider.max - slider.min);
    slider.dispatchEvent(new Event("input"));
    const sliderBox = slider.getBoundingClientRect();
    const timelineBox = timeline.getBoundingClientRect();
    const thumbX = sliderBox.left + 8 + ((sliderBox.width - 16) * (slider.value - slider.min)) / (slider.max - slider.min);
    const cursorX = timelineBox.left + timelineBox.width * measureColour(timeline, isMagenta).meanX;
    return { ...measureColour(canvas, isPurple), text: output.textContent, cursorOffset: cursorX - thumbX };
  }
  return { slider, button, output, measureFrame };
}
const divingPlayer = createPlayerDriver(document.querySelector('.player:has(.swatch[style*="E69F00"])'));
measurements.lastFrame = divingPlayer.measureFrame(1);
measurements.firstFrame = divingPlayer.measureFrame(0);
divingPlayer.button.click();
await sleep(1000);
dispatchPointerEvent(divingPlayer.slider, "pointerdown", 0, 0);
measurements.secondsAtPress = divingPlayer.slider.value - divingPlayer.slider.min;
await sleep(1000);
measurements.secondsAfterPress = divingPlayer.slider.value - divingPlayer.slider.min;

const gapPlayer = createPlayerDriver(document.querySelector(".player:has(.unknown)"));
measurements.gapFrames = [0.1, 0.3, 0.9].map(gapPlayer.measureFrame);
gapPlayer.measureFrame(0.14);
measurements.arrowKeyTexts = Array.from({ length: 12 }, () => {
  gapPlayer.slider.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
  return gapPlayer.output.textContent;
});
measurements.firstFrameFractions = queryAll(".player").map((figure) => createPlayerDriver(figure).measureFrame(0).fraction);

// The same animal on a map a hundred times as wide.
const widePlayerMap = mapViews.get(divingPlayer.slider.closest(".player").querySelector(".map"));
widePlayerMap.data.view = [-1200, -700, 1200, 700];
measurements.wideMapFrame = { ...divingPlayer.measureFrame(1), widthInCells: widePlayerMap.widthInCells };
const wideMap = mapViews.get(findMaps(": Where it spent")[0]);
wideMap.fitBounds([-600, -350, 600, 350]);
wideMap.receivers = [];
wideMap.draw();
measurements.wideMapCorePixels = measureColour(wideMap.canvas, isPurple).fraction * wideMap.width * wideMap.height;

measurements.requests = performance.getEntriesByType("resource").map((entry) => entry.name);
// Positive controls, which show that a request and an error would appear on the console.
new Image().src = "positiveControl.png";
setTimeout(() => positiveControl());
await sleep(500);
return measurements;
