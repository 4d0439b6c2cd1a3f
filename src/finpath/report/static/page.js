/* Draws each map when it first nears the viewport, and opens collapsed sections for links and for printing. */
"use strict";

const siteData = JSON.parse(document.getElementById("site").textContent);
const site = siteData ? new Site(siteData) : null;
/* The MapView of each initialised map element. */
const mapViews = new Map();

function initMap(element) {
  if (mapViews.has(element) || !element.clientWidth) return;
  element.append(document.getElementById("map-template").content.cloneNode(true));
  element.querySelector("canvas").ariaLabel = element.dataset.title;
  const map = new MapView(element, site, JSON.parse(element.dataset.map));
  mapViews.set(element, map);
  const playerFigure = element.closest(".player");
  if (playerFigure) initPlayer(playerFigure, map, JSON.parse(document.body.dataset.colours));
  else map.draw();
}

const viewportObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) if (isIntersecting) initMap(target);
  },
  { rootMargin: "600px" },
);
document.querySelectorAll(".map").forEach((element) => viewportObserver.observe(element));

function updateScrollHints() {
  const containers = [...document.querySelectorAll(".scroll, .frame")];
  // All widths are read before any class changes, so that the layout is computed once.
  const isOverflowing = containers.map((container) => container.scrollWidth > container.clientWidth + 1);
  containers.forEach((container, index) => container.classList.toggle("overflowing", isOverflowing[index]));
  document.querySelectorAll(".overflowing[data-names]:not(:has(.pinned))").forEach(pinRowLabels);
}

/* Overlay a plot with a copy of its left margin, which stays fixed as the plot scrolls. */
function pinRowLabels(frame) {
  const [width, top, bottom] = frame.dataset.names.split(" ").map(Number);
  const strip = Object.assign(document.createElement("div"), { className: "pinned", ariaHidden: true });
  strip.style.cssText = `width: ${100 * width}%; clip-path: inset(${100 * top}% 0 ${100 * bottom}%)`;
  strip.append(frame.querySelector("img").cloneNode());
  frame.append(strip);
}

function openLinkTarget(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

function updateLayout() {
  updateScrollHints();
  for (const [{ clientWidth }, map] of mapViews) {
    if (!clientWidth || clientWidth === map.width) continue;
    map.updateSize();
    map.draw();
  }
}

document.addEventListener("toggle", updateLayout, true);
addEventListener("resize", updateLayout);
document.addEventListener("click", ({ target }) => {
  if (target.matches("a[href^='#']")) openLinkTarget(target.hash);
  if (target.id === "select-methods") getSelection().selectAllChildren(document.getElementById("methods-text"));
});

addEventListener("beforeprint", () => {
  const collapsedSections = [...document.querySelectorAll("details:not([open])")];
  for (const section of collapsedSections) section.open = true;
  document.querySelectorAll(".map").forEach(initMap);
  const restoreSections = () => {
    for (const section of collapsedSections) section.open = false;
  };
  addEventListener("afterprint", restoreSections, { once: true });
});

if (site) initSearchBoxes(site);
openLinkTarget(location.hash);
updateScrollHints();
