/* Decoding of the data that figures/encoding.py writes, whose format is in map_data.py. Positions are in cells, east and
   south of the grid's corner. Bounds are [left, top, right, bottom]. */
"use strict";

const UNITS_PER_CELL = 16;

const decodeBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
const testBit = (bytes, index) => Boolean((bytes[index >> 3] >> (7 - (index & 7))) & 1);
const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);
const containsPoint = ([left, top, right, bottom], x, y) => left <= x && x <= right && top <= y && y <= bottom;

/* Decode a delta-encoded line to [x, y] points. */
function decodeLine(deltas) {
  const points = [];
  let x = 0;
  let y = 0;
  for (let index = 0; index < deltas.length; index += 2) {
    x += deltas[index];
    y += deltas[index + 1];
    points.push([x / UNITS_PER_CELL, y / UNITS_PER_CELL]);
  }
  return points;
}

function computeBounds(points) {
  const xValues = points.map(([x]) => x);
  const yValues = points.map(([, y]) => y);
  return [Math.min(...xValues), Math.min(...yValues), Math.max(...xValues), Math.max(...yValues)];
}

function decodePath(encodedLines) {
  const path = new Path2D();
  for (const line of encodedLines) {
    decodeLine(line).forEach(([x, y], index) => (index === 0 ? path.moveTo(x, y) : path.lineTo(x, y)));
  }
  return path;
}

/* Decode a run-length encoded raster. Each path covers the pixels of its class or higher, so that filling the paths in
   order leaves no seams. */
function decodeRaster({ corner: [left, top], block: blockSize, columns: columnCount, runs, colours, thickens }) {
  const bytes = decodeBase64(runs);
  const classes = [];
  for (let index = 0; index < bytes.length; index += 2) {
    for (let count = 0; count < bytes[index + 1]; count++) classes.push(bytes[index]);
  }
  const paths = colours.map(() => new Path2D());
  for (let row = 0; row * columnCount < classes.length; row++) {
    // The first column of the open run of each class.
    const runStarts = [];
    for (let column = 0; column <= columnCount; column++) {
      const pixelClass = column < columnCount ? classes[row * columnCount + column] : 0;
      while (runStarts.length < pixelClass) runStarts.push(column);
      while (runStarts.length > pixelClass) {
        const start = runStarts.pop();
        paths[runStarts.length].rect(left + start * blockSize, top + row * blockSize, (column - start) * blockSize, blockSize);
      }
    }
  }

  const toPixel = ([x, y]) => [Math.floor((x - left) / blockSize), Math.floor((y - top) / blockSize)];

  function computeMeanClass(topLeft, bottomRight) {
    const [firstColumn, firstRow] = toPixel(topLeft);
    const [lastColumn, lastRow] = toPixel(bottomRight);
    let sum = 0;
    for (let row = Math.max(firstRow, 0); row <= lastRow; row++) {
      for (let column = Math.max(firstColumn, 0); column <= Math.min(lastColumn, columnCount - 1); column++) {
        sum += classes[row * columnCount + column] ?? 0;
      }
    }
    return sum / (lastColumn - firstColumn + 1) / (lastRow - firstRow + 1);
  }

  return { paths, colours, blockSize, isDilatable: thickens, computeMeanClass };
}

/* The layers that all maps share. */
class Site {
  constructor(data) {
    this.size = data.size;
    this.cellSize = data.cell;
    this.lon = data.lon;
    this.lat = data.lat;
    this.stations = data.stations.map(([name, x, y]) => ({ name, x, y }));
    this.deployments = data.spells.map(([stationIndex, start, end]) => ({ stationIndex, start, end }));
    this.water = decodePath(data.water);
    this.land = new Path2D(this.water);
    this.land.rect(0, 0, ...this.size);
    this.assumedWater = new Path2D(data.assumed.map(([x, y]) => `M${x + 0.3},${y + 0.3} l.4,.4 m0,-.4 l-.4,.4`).join(""));
    this.zones = data.zones.map(({ name, colour, rings, at: anchor }) => ({
      name,
      colour,
      anchor,
      path: decodePath(rings),
      bounds: computeBounds(rings.flatMap(decodeLine)),
    }));
    this.hitTestContext = document.createElement("canvas").getContext("2d");
  }

  /* Return the zones that contain a position. */
  findZones(x, y) {
    return this.zones.filter(
      (zone) => containsPoint(zone.bounds, x, y) && this.hitTestContext.isPointInPath(zone.path, x, y, "evenodd"),
    );
  }

  /* Interpolate longitude and latitude bilinearly. */
  toLonLat(x, y) {
    const [gridWidth, gridHeight] = this.size;
    const lastIndex = this.lon.length - 1;
    const u = (lastIndex * x) / gridWidth;
    const v = (lastIndex * y) / gridHeight;
    const column = clamp(Math.floor(u), 0, lastIndex - 1);
    const row = clamp(Math.floor(v), 0, lastIndex - 1);
    const interpolateRow = (values) => values[column] + (values[column + 1] - values[column]) * (u - column);
    return [this.lon, this.lat].map((lattice) => {
      const upper = interpolateRow(lattice[row]);
      const lower = interpolateRow(lattice[row + 1]);
      return upper + (lower - upper) * (v - row);
    });
  }
}
