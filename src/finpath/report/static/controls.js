/* Zooming and panning of a map by mouse, touch, buttons and keys. */
"use strict";

const PAN_PIXELS = 60;

function attachControls(map) {
  const { element, canvas } = map;
  const readout = element.querySelector(".readout");
  /* The screen point of each pressed pointer, by its id. */
  const activePointers = new Map();
  const getScreenCentre = () => [map.width / 2, map.height / 2];

  /* Zoom by `factor`, and pan so that the position at the screen point `from` is at the screen point `to`. */
  function transformView(factor, from, to = from) {
    const anchor = map.toCells(...from);
    map.widthInCells = clamp(map.widthInCells / factor, 4, 3 * Math.max(...map.site.size));
    const target = map.toCells(...to);
    map.centre = map.centre.map((value, axis) => clamp(value + anchor[axis] - target[axis], 0, map.site.size[axis]));
    redrawMap(true);
  }

  function resetView() {
    map.fitBounds(map.data.view);
    redrawMap(false);
  }

  function redrawMap(isMovedByUser) {
    map.isMovedByUser = isMovedByUser;
    // Until the map is moved, a one-finger drag on it scrolls the page.
    element.classList.toggle("moved", isMovedByUser);
    map.draw();
  }

  const actions = {
    "+": () => transformView(2, getScreenCentre()),
    "-": () => transformView(0.5, getScreenCentre()),
    Home: resetView,
    ArrowLeft: () => transformView(1, [0, 0], [PAN_PIXELS, 0]),
    ArrowRight: () => transformView(1, [PAN_PIXELS, 0], [0, 0]),
    ArrowUp: () => transformView(1, [0, 0], [0, PAN_PIXELS]),
    ArrowDown: () => transformView(1, [0, PAN_PIXELS], [0, 0]),
  };
  for (const button of element.querySelectorAll("button")) button.addEventListener("click", actions[button.value]);
  canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });

  function getScreenPoint({ clientX, clientY }) {
    const { left, top } = canvas.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  /* Return the midpoint and the distance of the first two pointers. For one pointer, the distance is 1. */
  function measureGesture() {
    const [[x0, y0], [x1, y1] = [x0, y0]] = activePointers.values();
    return { midpoint: [(x0 + x1) / 2, (y0 + y1) / 2], distance: Math.hypot(x0 - x1, y0 - y1) || 1 };
  }

  canvas.addEventListener("pointerdown", (event) => {
    activePointers.set(event.pointerId, getScreenPoint(event));
    readout.textContent = map.describePoint(...getScreenPoint(event));
  });
  canvas.addEventListener("pointermove", (event) => {
    const isScrollingPage = event.pointerType === "touch" && activePointers.size === 1 && !map.isMovedByUser;
    if (activePointers.has(event.pointerId) && !isScrollingPage) {
      const previous = measureGesture();
      activePointers.set(event.pointerId, getScreenPoint(event));
      const current = measureGesture();
      transformView(current.distance / previous.distance, previous.midpoint, current.midpoint);
    }
    readout.textContent = map.describePoint(...getScreenPoint(event));
  });
  for (const eventType of ["pointerup", "pointercancel", "pointerleave"]) {
    canvas.addEventListener(eventType, (event) => activePointers.delete(event.pointerId));
  }
  canvas.addEventListener("pointerleave", (event) => {
    if (event.pointerType === "mouse") readout.textContent = "";
  });
  canvas.addEventListener("dblclick", (event) => transformView(2, getScreenPoint(event)));
  canvas.addEventListener("wheel", (event) => {
    // The wheel scrolls the page unless the map has focus. A touchpad pinch is a wheel event with `ctrlKey`.
    if (!event.ctrlKey && document.activeElement !== canvas) return;
    event.preventDefault();
    transformView(1.004 ** -clamp(event.deltaY, -120, 120), getScreenPoint(event));
  });
}
