/* A map that zooms and pans. Positions are in cells, as in site.js, except where they are named as screen pixels. */
"use strict";

const WATER_COLOUR = "#eaf3f9";
const LAND_COLOUR = "#d9d6cf";
const COAST_COLOUR = "#77736b";
const TEXT_COLOUR = "#22282e";
const MUTED_COLOUR = "#59646e";

/* Return `count` + 1 evenly spaced values from 0 to 1. */
const divideUnitInterval = (count) => Array.from({ length: count + 1 }, (_, index) => index / count);

/* Round down to 1, 2 or 5 times a power of ten. */
function roundDownToTick(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [5, 2, 1].find((step) => step * magnitude <= value * 1.000001);
}

function formatDistance(metres) {
  return metres < 1000 ? `${Math.round(metres)} m` : `${Number((metres / 1000).toFixed(1))} km`;
}

/* `hemispheres` is "EW" or "NS". */
function formatDegrees(degrees, hemispheres, decimals) {
  const wrapped = ((degrees + 540) % 360) - 180;
  return `${Math.abs(wrapped).toFixed(decimals)}°${hemispheres[wrapped < 0 ? 1 : 0]}`;
}

/* Return SVG path data. */
function createCirclePath(x, y, radius) {
  return `M${x - radius},${y} a${radius},${radius} 0 1 0 ${2 * radius},0 a${radius},${radius} 0 1 0 ${-2 * radius},0`;
}

class MapView {
  /* `element` holds a canvas, the zoom buttons and the readout of the pointer's position. `data` is a PanelData. */
  constructor(element, site, data) {
    this.element = element;
    this.site = site;
    this.data = data;
    this.canvas = element.querySelector("canvas");
    this.isMovedByUser = false;
    this.drawOverlay = null;
    this.raster = data.shading ? decodeRaster(data.shading) : null;
    this.lines = data.lines.map(([colour, width, isArrow, parts]) => ({ colour, width, isArrow, parts }));
    const deployedMask = decodeBase64(data.working);
    const detectionMask = decodeBase64(data.heard);
    this.receivers = site.stations
      .map((station, index) => ({ ...station, hasDetections: testBit(detectionMask, index) }))
      .filter((_, index) => testBit(deployedMask, index));
    this.updateSize();
    this.fitBounds(data.view);
    attachControls(this);
  }

  updateSize() {
    this.width = this.element.clientWidth;
    this.height = this.element.clientHeight;
  }

  /* Return the width in cells of the narrowest view that holds these bounds. */
  computeWidthToFit([left, top, right, bottom]) {
    return Math.max(right - left, ((bottom - top) * this.width) / this.height);
  }

  fitBounds(bounds) {
    const [left, top, right, bottom] = bounds;
    this.centre = [(left + right) / 2, (top + bottom) / 2];
    this.widthInCells = this.computeWidthToFit(bounds);
  }

  /* Pixels per cell. */
  get scale() {
    return this.width / this.widthInCells;
  }

  toScreen(x, y) {
    const [centreX, centreY] = this.centre;
    return [(x - centreX) * this.scale + this.width / 2, (y - centreY) * this.scale + this.height / 2];
  }

  toCells(screenX, screenY) {
    const [centreX, centreY] = this.centre;
    return [(screenX - this.width / 2) / this.scale + centreX, (screenY - this.height / 2) / this.scale + centreY];
  }

  isVisible(x, y, marginPixels = 0) {
    const bounds = [marginPixels, marginPixels, this.width - marginPixels, this.height - marginPixels];
    return containsPoint(bounds, ...this.toScreen(x, y));
  }

  findZones(screenX, screenY) {
    return this.site.findZones(...this.toCells(screenX, screenY));
  }

  /* Return the width of a zone in pixels. */
  measureZoneWidth({ bounds: [left, , right] }) {
    return (right - left) * this.scale;
  }

  draw() {
    const { width, height } = this;
    // A ratio of at least 2 keeps the map sharp in print.
    const pixelRatio = Math.max(devicePixelRatio, 2);
    this.canvas.width = pixelRatio * width;
    this.canvas.height = pixelRatio * height;
    this.context = this.canvas.getContext("2d");
    this.labels = [];
    this.context.scale(pixelRatio, pixelRatio);
    this.setStyle({ lineJoin: "round", textBaseline: "middle", font: "11px sans-serif" });
    this.drawInCellCoordinates(() => this.drawAreas());
    this.drawLines();
    this.drawPoints();
    this.drawOverlay?.();
    drawScaleBar(this);
    // The zoom buttons.
    this.reserveBounds([width - 34, 0, width, 92]);
    drawLocatorInset(this);
    drawGraticule(this);
    labelZones(this);
    labelStations(this);
  }

  drawInCellCoordinates(draw) {
    this.context.save();
    this.context.translate(...this.toScreen(0, 0));
    this.context.scale(this.scale, this.scale);
    draw();
    this.context.restore();
  }

  /* Set properties of the drawing context, and return the context. */
  setStyle(properties) {
    return Object.assign(this.context, properties);
  }

  /* Draw the water, zones, raster and land. */
  drawAreas() {
    const { context, site, scale, raster } = this;
    context.beginPath();
    context.rect(0.5 / scale, 0.5 / scale, ...site.size.map((cellCount) => cellCount - 1 / scale));
    context.clip();
    this.setStyle({ fillStyle: WATER_COLOUR }).fillRect(0, 0, ...site.size);
    for (const zone of site.zones) this.setStyle({ fillStyle: `${zone.colour}24` }).fill(zone.path, "evenodd");
    // Isopleths in cells too small to see are dilated, and drawn over the coast, which would hide a river.
    const isDilated = raster?.isDilatable && raster.blockSize * scale < 3;
    const drawClass = (path, index) => {
      this.setStyle({ fillStyle: raster.colours[index], strokeStyle: raster.colours[index] }).fill(path);
      if (isDilated) this.setStyle({ lineWidth: 3 / scale - raster.blockSize }).stroke(path);
    };
    const drawOutline = (zone) => this.setStyle({ strokeStyle: zone.colour, lineWidth: 1.2 / scale }).stroke(zone.path);
    if (!isDilated) raster?.paths.forEach(drawClass);
    this.setStyle({ fillStyle: LAND_COLOUR }).fill(site.land, "evenodd");
    this.setStyle({ strokeStyle: COAST_COLOUR, lineWidth: 0.7 / scale }).stroke(site.water);
    this.setStyle({ strokeStyle: TEXT_COLOUR }).stroke(site.assumedWater);
    site.zones.forEach(drawOutline);
    if (isDilated) {
      raster.paths.forEach(drawClass);
      // Outlines are drawn again over the raster, unless the zone is so small that its outline would hide the raster.
      site.zones.filter((zone) => this.measureZoneWidth(zone) >= 40).forEach(drawOutline);
    }
  }

  /* Draw the paths, the arrows and the outlines of close-ups. */
  drawLines() {
    for (const { colour, width, isArrow, parts } of this.lines) {
      this.setStyle({ strokeStyle: colour, fillStyle: colour, lineWidth: 1.4 * width });
      if (isArrow) {
        const [start, end] = decodeLine(parts[0]).map((point) => this.toScreen(...point));
        this.drawArrow(start, end, 7 + 3 * width);
      } else {
        this.drawInCellCoordinates(() => this.setStyle({ lineWidth: (1.4 * width) / this.scale }).stroke(decodePath(parts)));
      }
    }
    this.data.boxes.forEach(([left, top, right, bottom], index) => {
      const [x0, y0] = this.toScreen(left, top);
      const [x1, y1] = this.toScreen(right, bottom);
      this.setStyle({ strokeStyle: TEXT_COLOUR, lineWidth: 1 }).strokeRect(x0, y0, x1 - x0, y1 - y0);
      this.drawLabel(String(index + 1), x1 + 7, y0 + 6);
    });
  }

  /* Draw an arrow between screen points. It curves to its right, so that opposite directions do not coincide. */
  drawArrow([x0, y0], [x1, y1], headLength) {
    const controlX = (x0 + x1) / 2 - 0.15 * (y1 - y0);
    const controlY = (y0 + y1) / 2 + 0.15 * (x1 - x0);
    const angle = Math.atan2(y1 - controlY, x1 - controlX);
    const offsetFromTip = (length, rotation = 0) => [
      x1 - length * Math.cos(angle + rotation),
      y1 - length * Math.sin(angle + rotation),
    ];
    this.context.stroke(new Path2D(`M${x0},${y0} Q${controlX},${controlY} ${offsetFromTip(0.8 * headLength)}`));
    this.context.fill(new Path2D(`M${x1},${y1} L${offsetFromTip(headLength, 0.45)} L${offsetFromTip(headLength, -0.45)} Z`));
  }

  /* Draw the receivers, the markers and the release position. */
  drawPoints() {
    this.visibleReceivers = this.receivers
      .filter(({ x, y }) => this.isVisible(x, y))
      .sort((a, b) => a.hasDetections - b.hasDetections);
    // Markers shrink as their number grows, so that they do not hide the map.
    const size = clamp(this.width / 11 / Math.sqrt(this.visibleReceivers.length + 25), 1.5, 4.5);
    for (const { x, y, hasDetections } of this.visibleReceivers) {
      const [screenX, screenY] = this.toScreen(x, y);
      const triangle = `M${screenX},${screenY - 1.1 * size} l${size},${1.8 * size} h${-2 * size} Z`;
      this.drawSymbol(triangle, hasDetections ? "#2fcf6a" : "#fff", hasDetections ? "#000" : "#444", size / 5);
    }
    for (const [colour, x, y] of this.data.marks) this.drawSymbol(createCirclePath(...this.toScreen(x, y), 4), colour);
    if (this.data.release) {
      const [screenX, screenY] = this.toScreen(...this.data.release);
      const starVertices = divideUnitInterval(10).map((fraction, index) => {
        const radius = index % 2 ? 3.2 : 8;
        const angle = 2 * Math.PI * fraction;
        return [screenX + radius * Math.sin(angle), screenY - radius * Math.cos(angle)];
      });
      this.drawSymbol(`M${starVertices.join(" L")}`, "#56b4e9");
    }
  }

  drawSymbol(pathData, fillStyle, strokeStyle = "#000", lineWidth = 0.8) {
    const path = new Path2D(pathData);
    this.setStyle({ fillStyle, strokeStyle, lineWidth }).fill(path);
    this.context.stroke(path);
  }

  /* Return the bounds of `text` centred on a screen point, or null if it would leave the map or overlap a label. */
  findLabelBounds(text, screenX, screenY) {
    const halfWidth = this.context.measureText(text).width / 2 + 2;
    const bounds = [screenX - halfWidth, screenY - 7, screenX + halfWidth, screenY + 7];
    const [left, top, right, bottom] = bounds;
    if (left < 0 || top < 0 || right > this.width || bottom > this.height) return null;
    const overlaps = ({ bounds: [otherLeft, otherTop, otherRight, otherBottom] }) =>
      left < otherRight && otherLeft < right && top < otherBottom && otherTop < bottom;
    return this.labels.some(overlaps) ? null : bounds;
  }

  /* Draw `text` centred on a screen point if there is space, and return whether it was drawn. */
  drawLabel(text, screenX, screenY, fillStyle = TEXT_COLOUR, kind = "note") {
    const bounds = this.findLabelBounds(text, screenX, screenY);
    if (!bounds) return false;
    this.labels.push({ text, bounds, kind });
    this.setStyle({ textAlign: "center", strokeStyle: "#fff", lineWidth: 3, fillStyle }).strokeText(text, screenX, screenY);
    this.context.fillText(text, screenX, screenY);
    return true;
  }

  /* Exclude labels from a rectangle of the screen. */
  reserveBounds(bounds) {
    this.labels.push({ text: "", bounds, kind: "reserved" });
  }

  /* Return the station, zones and coordinates at a screen point, as text. */
  describePoint(screenX, screenY) {
    const [x, y] = this.toCells(screenX, screenY);
    const [lon, lat] = this.site.toLonLat(x, y);
    const measurePixelsTo = (receiver) => Math.hypot(receiver.x - x, receiver.y - y) * this.scale;
    const [nearest] = this.visibleReceivers
      .filter((receiver) => measurePixelsTo(receiver) < 12)
      .sort((a, b) => measurePixelsTo(a) - measurePixelsTo(b));
    const parts = this.site.findZones(x, y).map((zone) => zone.name);
    if (nearest) parts.unshift(`Station ${nearest.name}`);
    parts.push(`${formatDegrees(lat, "NS", 4)}, ${formatDegrees(lon, "EW", 4)}`);
    return parts.filter(Boolean).join(" · ");
  }
}
