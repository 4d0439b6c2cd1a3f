/* Search for a station or zone on a map by name. */
"use strict";

function initSearchBoxes(site) {
  const positionByName = new Map([
    ...site.zones.map((zone) => [zone.name, zone.anchor]),
    // Stations at one position share an entry, whose name lists them all.
    ...site.stations.flatMap(({ name, x, y }) => [name, ...name.split(", ")].map((alias) => [alias, [x, y]])),
  ]);
  const names = [...positionByName.keys()].sort();
  document.getElementById("location-names").append(...names.map((name) => new Option(name)));

  for (const input of document.querySelectorAll(".map-search input")) {
    input.addEventListener("input", () => {
      const query = input.value.trim().toLowerCase();
      const matches = query ? names.filter((name) => name.toLowerCase().includes(query)) : [];
      const exactMatch = matches.find((name) => name.toLowerCase() === query);
      const selectedName = exactMatch ?? (matches.length === 1 ? matches[0] : null);
      input.nextElementSibling.textContent = selectedName ?? (query ? `${matches.length || "No"} names match` : "");
      for (const element of input.closest("figure").querySelectorAll(".map")) {
        initMap(element);
        highlightPosition(mapViews.get(element), selectedName, positionByName.get(selectedName));
      }
    });
  }
}

/* Zoom to `position` and mark it. Reset the view if it is undefined. */
function highlightPosition(map, name, position) {
  map.fitBounds(map.data.view);
  map.drawOverlay = null;
  if (position) {
    map.centre = [...position];
    map.widthInCells = Math.min(map.widthInCells, Math.max(map.widthInCells / 6, 40));
    map.drawOverlay = () => {
      const [x, y] = map.toScreen(...position);
      map.drawSymbol(createCirclePath(x, y, 11), "#0000", "#d55e00", 2.5);
      map.drawLabel(name, x, y - 21, TEXT_COLOUR, "search-result");
    };
  }
  map.draw();
}
