/* Annotations of a map: graticule, scale bar, locator inset, and the labels of zones and stations. */
"use strict";

/* The label priority of a zone with detections or moves. It exceeds that of any isopleth class. */
const DETECTION_PRIORITY = 10;
const EDGE_SEGMENT_COUNT = 16;

function drawGraticule(map) {
  const { width, height, context } = map;
  const edges = [
    { isLatitude: false, hemispheres: "EW", tickCount: width / 110, getPoint: (fraction) => [fraction * width, height] },
    { isLatitude: true, hemispheres: "NS", tickCount: height / 90, getPoint: (fraction) => [0, fraction * height] },
  ];
  for (const { isLatitude, hemispheres, tickCount, getPoint } of edges) {
    const degrees = divideUnitInterval(EDGE_SEGMENT_COUNT).map((fraction) => {
      const [lon, lat] = map.site.toLonLat(...map.toCells(...getPoint(fraction)));
      return isLatitude ? lat : lon;
    });
    const minimum = Math.min(...degrees);
    const maximum = Math.max(...degrees);
    const tickInterval = roundDownToTick((maximum - minimum) / Math.max(tickCount / 1.6, 1.2));
    const decimals = Math.max(Math.ceil(-Math.log10(tickInterval) - 1e-6), 0);
    for (let tick = Math.ceil(minimum / tickInterval) * tickInterval; tick < maximum; tick += tickInterval) {
      const segment = degrees.findIndex((value, index) => (value - tick) * (degrees[index + 1] - tick) <= 0);
      const offset = (tick - degrees[segment]) / (degrees[segment + 1] - degrees[segment]);
      const [x, y] = getPoint((segment + offset) / EDGE_SEGMENT_COUNT);
      const text = formatDegrees(tick, hemispheres, decimals);
      const labelPosition = isLatitude ? [context.measureText(text).width / 2 + 7, y] : [x, y - 12];
      if (!map.drawLabel(text, ...labelPosition, MUTED_COLOUR, "coordinate")) continue;
      if (isLatitude) context.fillRect(x - 0.5, y - 0.5, 5, 1);
      else context.fillRect(x - 0.5, y - 5, 1, 5);
    }
  }
}

function drawScaleBar(map) {
  const lengthMetres = roundDownToTick((map.widthInCells * map.site.cellSize) / 4);
  const lengthPixels = (lengthMetres / map.site.cellSize) * map.scale;
  const right = map.width - 10;
  const top = map.height - 26;
  map.setStyle({ fillStyle: TEXT_COLOUR }).fillRect(right - lengthPixels, top, lengthPixels, 2.5);
  map.drawLabel(formatDistance(lengthMetres), right - Math.max(lengthPixels / 2, 16), top - 8);
}

/* If the map is zoomed in, draw a thumbnail of its overview with the outline of the current view. */
function drawLocatorInset(map) {
  const { context, site } = map;
  const [left, top, right, bottom] = map.data.overview;
  if (map.widthInCells > 0.5 * map.computeWidthToFit(map.data.overview)) return;
  const scale = Math.min(map.width / 4, 90) / Math.max(right - left, bottom - top);
  const width = scale * (right - left);
  const height = scale * (bottom - top);
  context.save();
  context.clip(new Path2D(`M0,0 h${width} v${height} H0 Z`));
  map.setStyle({ fillStyle: LAND_COLOUR }).fillRect(0, 0, width, height);
  context.scale(scale, scale);
  context.translate(-left, -top);
  map.setStyle({ fillStyle: "#fff" }).fill(site.water, "evenodd");
  const viewWidth = Math.max(map.widthInCells, 4 / scale);
  const viewHeight = Math.max(map.height / map.scale, 4 / scale);
  const [centreX, centreY] = map.centre;
  map.setStyle({ strokeStyle: "#d55e00", lineWidth: 1.5 / scale });
  context.strokeRect(centreX - viewWidth / 2, centreY - viewHeight / 2, viewWidth, viewHeight);
  context.restore();
  map.setStyle({ strokeStyle: COAST_COLOUR, lineWidth: 1 }).strokeRect(0, 0, width, height);
  map.reserveBounds([0, 0, width, height]);
}

/* Rank a zone first by whether it has detections or moves, and then by the raster class at its anchor. */
function computeZonePriority(map, zone) {
  const contains = (x, y) => containsPoint(zone.bounds, x, y) && map.site.findZones(x, y).includes(zone);
  const hasDetections = map.receivers.some((receiver) => receiver.hasDetections && contains(receiver.x, receiver.y));
  const hasMoves = map.lines.some(({ isArrow, parts }) => isArrow && decodeLine(parts[0]).some(([x, y]) => contains(x, y)));
  const rasterClass = map.raster?.computeMeanClass(zone.anchor, zone.anchor) ?? 0;
  return (hasDetections || hasMoves ? DETECTION_PRIORITY : 0) + rasterClass;
}

/* Label zones greedily by descending priority. A used zone that is too small for its label has it alongside. A zone
   with no acceptable position is identified only by the legend. */
function labelZones(map) {
  const fractions = divideUnitInterval(20);
  const lattice = fractions.flatMap((u) => fractions.map((v) => [u * map.width, v * map.height]));
  const candidates = [
    ...map.site.zones.map((zone) => ({ point: map.toScreen(...zone.anchor), anchorOf: zone })),
    ...lattice.map((point) => ({ point })),
  ].map((candidate) => ({ ...candidate, zones: map.findZones(...candidate.point) }));
  map.context.font = "600 11px sans-serif";
  map.rankedZones ??= map.site.zones
    .map((zone) => ({ zone, priority: computeZonePriority(map, zone) }))
    .sort((a, b) => b.priority - a.priority);
  const hasUsedZone = map.rankedZones.some(({ priority }) => priority >= DETECTION_PRIORITY);
  for (const { zone, priority } of map.rankedZones) {
    const widthPixels = map.measureZoneWidth(zone);
    if (priority >= DETECTION_PRIORITY && widthPixels < 40) {
      labelBesideZone(map, zone);
      continue;
    }
    // Until the map is zoomed in, the labels of very small unused zones would displace the others.
    if (widthPixels < 12 && hasUsedZone) continue;
    const point = selectLabelPosition(map, zone, candidates);
    if (point) map.drawLabel(zone.name, ...point, TEXT_COLOUR, "zone");
  }
  map.context.font = "11px sans-serif";
}

/* Return the best screen point at which the label lies in `zone`, touches no other zone and avoids the raster, or null. */
function selectLabelPosition(map, zone, candidates) {
  const allowsOverflow = map.width > 330 && map.lines.every((line) => line.isArrow);
  let best = null;
  for (const { point, zones, anchorOf } of candidates.filter((candidate) => candidate.zones.includes(zone))) {
    const bounds = map.findLabelBounds(zone.name, ...point);
    if (!bounds) continue;
    const [left, top, right, bottom] = bounds;
    const outline = divideUnitInterval(6).flatMap((u) => [top, bottom].map((y) => [left + u * (right - left), y]));
    const outlineZones = outline.map(([x, y]) => map.findZones(x, y));
    if (outlineZones.flat().some((other) => !zones.includes(other))) continue;
    const outsideCount = outlineZones.filter((pointZones) => !pointZones.includes(zone)).length;
    const meanClass = map.raster?.computeMeanClass(map.toCells(left, top), map.toCells(right, bottom)) ?? 0;
    // A label at the zone's anchor may extend beyond the zone, if it hides nothing.
    const mayOverflow = anchorOf === zone && meanClass === 0 && allowsOverflow;
    if (outsideCount > 0 && !mayOverflow) continue;
    const [, y] = point;
    const cost = 100 * zones.length + 4 * outsideCount + 14 * meanClass + y / map.height;
    if (best === null || cost < best.cost) best = { point, cost };
  }
  return best?.point ?? null;
}

function labelBesideZone(map, zone) {
  if (!map.isVisible(...zone.anchor)) return;
  const [x, y] = map.toScreen(...zone.anchor);
  const radius = Math.max(map.measureZoneWidth(zone) / 2, 4);
  const dx = radius + map.context.measureText(zone.name).width / 2 + 3;
  const dy = radius + 8;
  const offsets = [[dx, 0], [-dx, 0], [0, -dy], [0, dy], [dx, -dy], [-dx, -dy], [dx, dy], [-dx, dy]];
  for (const [offsetX, offsetY] of offsets) {
    if (map.drawLabel(zone.name, x + offsetX, y + offsetY, TEXT_COLOUR, "zone")) return;
  }
}

/* Label all visible stations if there is space, and otherwise only those with detections if there is space for them. */
function labelStations(map) {
  const maxLabelCount = (map.width * map.height) / 7000;
  let receivers = map.visibleReceivers;
  if (receivers.length > maxLabelCount) receivers = receivers.filter((receiver) => receiver.hasDetections);
  if (receivers.length > maxLabelCount) receivers = [];
  map.context.font = "10px sans-serif";
  for (const { name, x, y } of [...receivers].reverse()) {
    // A station's receiver may have been redeployed a few metres away.
    if (map.labels.some(({ text }) => text === name)) continue;
    const [screenX, screenY] = map.toScreen(x, y);
    const offset = map.context.measureText(name).width / 2 + 8;
    const fitsOnRight = map.drawLabel(name, screenX + offset, screenY, TEXT_COLOUR, "station");
    if (!fitsOnRight) map.drawLabel(name, screenX - offset, screenY, TEXT_COLOUR, "station");
  }
}
