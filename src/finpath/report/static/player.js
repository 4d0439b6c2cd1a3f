/* The time slider: an animal's position estimate, beside a timeline of its depths and detections. Its data is the
   PlayerData of map_data.py, which figures/player.py writes. */
"use strict";

const OFF_GRID_BYTE = 255;
/* In pixels. The margin is half the width of the slider's thumb, so that the timeline and the slider share one scale. */
const TIMELINE = { margin: 8, depthHeight: 150, tickHeight: 14 };

const formatUtcTime = (unixSeconds) => new Date(unixSeconds * 1000).toISOString().slice(0, 16).replace("T", " ");

function formatDuration(seconds) {
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/* Decode a frame's sampled positions. Each is jittered within its cell by a low-discrepancy sequence, so that samples in
   the same cell are all visible. */
function decodePositions({ points, box: [left, top, blockSize] }) {
  const bytes = decodeBase64(points);
  const positions = [];
  for (let index = 0; 2 * index < bytes.length; index++) {
    const column = bytes[2 * index];
    const row = bytes[2 * index + 1];
    if (column === OFF_GRID_BYTE) continue;
    positions.push([
      left + blockSize * (column + ((index * 0.7549 + 0.5) % 1)),
      top + blockSize * (row + ((index * 0.5698 + 0.5) % 1)),
    ]);
  }
  return positions;
}

/* Keep the animal in view, and zoom in on it if the full map is so wide that it would be too small to see. */
function followAnimal(map, frame) {
  const radiusCells = Math.max((frame.radius ?? 0) / map.site.cellSize, 3);
  const [x, y] = frame.centre;
  if (map.isMovedByUser) {
    if (!map.isVisible(x, y)) map.centre = [x, y];
    return;
  }
  const targetWidth = 7 * radiusCells;
  const fullWidth = map.computeWidthToFit(map.data.view);
  if (targetWidth > fullWidth / 3 || fullWidth < 150) {
    map.fitBounds(map.data.view);
    return;
  }
  const needsZoom = map.widthInCells > 2.5 * targetWidth || map.widthInCells < targetWidth / 2;
  if (needsZoom || !map.isVisible(x, y, radiusCells * map.scale)) {
    map.centre = [x, y];
    map.widthInCells = targetWidth;
  }
}

function drawFrame(map, data, frame) {
  if (frame.gap) {
    map.setStyle({ fillStyle: "#fffb" }).fillRect(0, 0, map.width, map.height);
    map.drawLabel("Whereabouts unknown", map.width / 2, map.height / 2);
    return;
  }
  if (data.kind !== "days") {
    const [x, y] = map.toScreen(...frame.centre);
    const radius = Math.max((frame.radius / map.site.cellSize) * map.scale, 5);
    map.drawSymbol(createCirclePath(x, y, radius), "#b5367a18", "#b5367a", 1.2);
    map.reserveBounds([x - 0.7 * radius, y - 0.7 * radius, x + 0.7 * radius, y + 0.7 * radius]);
  }
  for (const position of decodePositions(frame)) {
    map.drawSymbol(createCirclePath(...map.toScreen(...position), 2.4), "#5b1667a0", "#fff8", 0.5);
  }
  const detection = getLatestDetection(frame);
  if (detection) {
    const { x, y } = map.site.stations[detection.stationIndex];
    map.drawSymbol(createCirclePath(...map.toScreen(x, y), 10), "#0000", "#0072b2", 2);
  }
}

function getLatestDetection(frame) {
  if (!frame.heard) return null;
  const [stationIndex, ageSeconds] = frame.heard;
  return { stationIndex, ageSeconds };
}

function drawTimeline(canvas, data, currentTime, clusterColours) {
  const width = canvas.clientWidth;
  const depthHeight = data.depths.length ? TIMELINE.depthHeight : 0;
  const axisY = depthHeight + 18 + TIMELINE.tickHeight;
  canvas.width = 2 * width;
  canvas.height = 2 * (axisY + 22);
  const context = canvas.getContext("2d");
  context.scale(2, 2);
  const axisWidth = width - 2 * TIMELINE.margin;
  const [startTime, endTime] = data.span;
  const binCount = data.spans;
  const timeToX = (time) => TIMELINE.margin + axisWidth * clamp((time - startTime) / (endTime - startTime || 1), 0, 1);
  const binToX = (bin) => TIMELINE.margin + (axisWidth * bin) / binCount;
  const fillRect = (fillStyle, ...rectangle) => Object.assign(context, { fillStyle }).fillRect(...rectangle);
  const fillInterval = (colour, [start, end]) => fillRect(colour, timeToX(start), 0, timeToX(end) - timeToX(start), axisY);
  const drawText = (text, y, x = TIMELINE.margin, textAlign = "left") => {
    Object.assign(context, { fillStyle: MUTED_COLOUR, font: "11px sans-serif", textAlign });
    Object.assign(context, { strokeStyle: "#fff", lineWidth: 3, lineJoin: "round" });
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  };

  for (const gap of data.unknown) fillInterval("#e4e4e4", gap);
  for (const absence of data.absent) fillInterval("#fbecd0", absence);
  if (depthHeight) {
    const minDepth = Math.floor(Math.min(...data.depths.map(([, binMin]) => binMin)));
    const maxDepth = Math.max(Math.ceil(Math.max(...data.depths.map(([, , binMax]) => binMax))), minDepth + 1);
    const depthToY = (depth) => 14 + ((depthHeight - 28) * (depth - minDepth)) / (maxDepth - minDepth);
    const barWidth = data.depths.length < binCount / 4 ? 3 : 1;
    data.depths.forEach(([bin, binMin, binMax], index) => {
      const colour = clusterColours[data.clusters?.[index]] ?? TEXT_COLOUR;
      const barHeight = depthToY(binMax) - depthToY(binMin) + barWidth;
      fillRect(colour, binToX(bin) - barWidth / 2, depthToY(binMin) - barWidth / 2, barWidth, barHeight);
    });
    drawText(`Depth ${minDepth} m`, 10);
    drawText(`${maxDepth} m`, depthHeight - 2);
  }
  for (const bin of data.detections) fillRect(TEXT_COLOUR, binToX(bin) - 0.5, depthHeight + 18, 1, TIMELINE.tickHeight);
  if (data.detections.length) drawText("Detections", depthHeight + 14);
  fillRect("#999", TIMELINE.margin, axisY, axisWidth, 1);
  drawText(formatUtcTime(startTime), axisY + 15);
  drawText(formatUtcTime(endTime), axisY + 15, TIMELINE.margin + axisWidth, "right");
  fillRect("#b5367a", timeToX(currentTime) - 1, 0, 2, axisY);
}

function describeFrame(data, frame, stations) {
  if (frame.gap) {
    const [start, end] = frame.gap;
    return `Whereabouts unknown for ${formatDuration(end - start)}\nFrom ${formatUtcTime(start)} to ${formatUtcTime(end)} UTC`;
  }
  if (data.kind === "days") return formatUtcTime(frame.time).slice(0, 10);
  const lines = [`${formatUtcTime(frame.time)} UTC${frame.absent ? ", in an absence" : ""}`];
  let condition = "";
  if (frame.lost) condition += `${Math.round(100 * frame.lost)}% likely to be lost. `;
  if (frame.off) condition += `${Math.round(100 * frame.off)}% likely to be off the map. `;
  if (frame.lost) condition += "If alive, ";
  else if (frame.off) condition += "If on it, ";
  lines.push(`${condition}95% likely to be within ${formatDistance(frame.radius)} of its average position`);
  if (frame.depth !== null) lines.push(`Depth ${frame.depth} m`);
  const detection = getLatestDetection(frame);
  if (detection) {
    const age = detection.ageSeconds < 60 ? "just now" : `${formatDuration(detection.ageSeconds)} before`;
    lines.push(`Last heard ${age}, at station ${stations[detection.stationIndex].name}`);
  }
  return lines.join("\n");
}

function initPlayer(figure, map, clusterColours) {
  const timeline = figure.querySelector(".timeline");
  const slider = figure.querySelector("input");
  const playButton = figure.querySelector(".controls button");
  const output = figure.querySelector("output");
  const data = JSON.parse(figure.querySelector("script").textContent);
  const { stations, deployments } = map.site;
  // Playback and the arrow keys stop at every frame, and once in each unsolved gap.
  const gapFrames = data.unknown.map(([start, end]) => ({ gap: [start, end], time: Math.round((start + end) / 2) }));
  const frames = [...data.frames, ...gapFrames].sort((a, b) => a.time - b.time);
  let frameIndex = 0;
  let timerId = null;

  /* `requestedTime` positions the slider within a gap. */
  function showFrame(index, requestedTime) {
    frameIndex = clamp(index, 0, frames.length - 1);
    const frame = frames[frameIndex];
    const time = frame.gap && requestedTime ? requestedTime : frame.time;
    slider.value = time;
    const activeDeployments = deployments.filter(({ start, end }) => start <= time && time < end);
    const activeStations = new Set(activeDeployments.map(({ stationIndex }) => stationIndex));
    const latestStation = getLatestDetection(frame)?.stationIndex;
    map.receivers = [...activeStations].map((stationIndex) => ({
      ...stations[stationIndex],
      hasDetections: stationIndex === latestStation,
    }));
    map.drawOverlay = () => drawFrame(map, data, frame);
    if (!frame.gap) followAnimal(map, frame);
    map.draw();
    drawTimeline(timeline, data, time, clusterColours);
    output.textContent = describeFrame(data, frame, stations);
    slider.setAttribute("aria-valuetext", output.textContent.split("\n")[0]);
  }

  /* Show the gap that contains `time`, or else the nearest frame. */
  function seekTo(time) {
    const distances = frames.map((frame) => {
      if (!frame.gap) return Math.abs(frame.time - time);
      const [start, end] = frame.gap;
      return start < time && time < end ? -1 : Infinity;
    });
    showFrame(distances.indexOf(Math.min(...distances)), time);
  }

  function pausePlayback() {
    clearTimeout(timerId);
    timerId = null;
    playButton.textContent = "Play";
  }

  function playFrom(index) {
    showFrame(index);
    if (frameIndex === frames.length - 1) {
      pausePlayback();
      return;
    }
    playButton.textContent = "Pause";
    const frameMilliseconds = frames.length > 60 ? 120 : 300;
    timerId = setTimeout(playFrom, frames[frameIndex].gap ? 1200 : frameMilliseconds, frameIndex + 1);
  }

  playButton.addEventListener("click", () => {
    if (timerId === null) playFrom((frameIndex + 1) % frames.length);
    else pausePlayback();
  });
  slider.addEventListener("input", () => {
    pausePlayback();
    seekTo(Number(slider.value));
  });
  slider.addEventListener("keydown", (event) => {
    const offset = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
    if (!offset) return;
    event.preventDefault();
    pausePlayback();
    showFrame(frameIndex + offset);
  });
  for (const control of [slider, timeline]) control.addEventListener("pointerdown", pausePlayback);
  for (const eventType of ["pointerdown", "pointermove"]) {
    timeline.addEventListener(eventType, ({ buttons, offsetX }) => {
      if (!buttons) return;
      const [startTime, endTime] = data.span;
      const axisWidth = timeline.clientWidth - 2 * TIMELINE.margin;
      seekTo(startTime + ((endTime - startTime) * (offsetX - TIMELINE.margin)) / axisWidth);
    });
  }
  addEventListener("resize", () => {
    if (timeline.clientWidth) drawTimeline(timeline, data, Number(slider.value), clusterColours);
  });
  // The slider opens in the middle, as a record starts at a detection, where the estimate shows least.
  seekTo(data.frames[Math.floor(data.frames.length / 2)].time);
}
