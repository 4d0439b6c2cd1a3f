/* Measures the layout on a phone 390 px wide. Chromium's window is at least 500 px wide, so the body is narrowed. */
const queryAll = (selector) => [...document.querySelectorAll(selector)];
document.body.style.width = "390px";
const mapTop = document.querySelector(".map").getBoundingClientRect().top;
for (const section of queryAll("details")) section.open = true;
dispatchEvent(new Event("resize"));
await new Promise((resolve) => setTimeout(resolve, 200));
for (const container of queryAll(".overflowing")) container.scrollLeft = 120;
const measureOffset = (label) =>
  Math.abs(label.getBoundingClientRect().left - label.closest(".overflowing").getBoundingClientRect().left);
return {
  mapTop,
  // Plots are drawn 7 inches wide, or 3.8 for phones, with text of 8.5 points.
  fontSizes: queryAll(".frame > img").map((image) => (image.clientWidth * 8.5) / 72 / (image.currentSrc === image.src ? 7 : 3.8)),
  rowLabelOffsets: [...queryAll(".overflowing tbody tr:first-child > :first-child"), ...queryAll(".overflowing .pinned")].map(measureOffset),
  overflowingCellCount: queryAll(".answers td").filter((cell) => cell.scrollWidth > cell.clientWidth + 1).length,
  proseCellWidths: queryAll(".prose td:not(:empty)").map((cell) => cell.clientWidth),
};
