// What a chart says of the mark under the pointer.

const MOST_READINGS = 12;
const LEAST_READINGS = 4;
const READING_HEIGHT = 19;
const TOOLTIP_GAP = 12;
const SNAP = 5;

function least(items, measure) {
  return items.reduce((best, item) => (measure(item) < measure(best) ? item : best));
}

function distanceToSegment(from, to, x, y) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const along = ((x - from.x) * dx + (y - from.y) * dy) / (dx * dx + dy * dy) || 0;
  const share = Math.min(Math.max(along, 0), 1);
  return Math.hypot(from.x + share * dx - x, from.y + share * dy - y);
}

// Series need not share their x values, so the line is chosen first, and then a point of it.
function onNearestLine(spots, inSight, x, y) {
  const lines = new Map();
  for (const spot of spots) {
    for (const reading of spot.readings) {
      const line = lines.get(reading.label) ?? { points: [], distance: Infinity };
      lines.set(reading.label, line);
      const point = { spot, reading, x: spot.x, y: reading.y ?? NaN };
      const from = Number.isFinite(line.last?.y) ? line.last : point;
      const distance = distanceToSegment(from, point, x, y);
      if (distance < line.distance) line.distance = distance;
      if (inSight(spot)) line.points.push(point);
      line.last = point;
    }
  }
  const { points } = least([...lines.values()], (line) => line.distance);
  const away = (point) => Math.hypot(point.x - x, point.y - y);
  const touched = points.filter((point) => away(point) <= SNAP);
  if (touched.length) return least(touched, away);
  return points.length ? least(points, (point) => Math.abs(point.x - x)) : null;
}

// Returns a spot and, if it has several marks, the reading of the one that is pointed at.
function pointedAt({ spots, plot }, x, y) {
  const inSight = (spot) => spot.x >= plot.left && spot.x <= plot.right;
  if (plot.joined) return onNearestLine(spots, inSight, x, y);
  const spot = least(spots, (s) => Math.hypot(s.x - x, Math.max(s.top - y, y - s.bottom, 0)));
  const bars = spot.readings.filter((reading) => reading.x !== null);
  return { spot, reading: bars.length ? least(bars, (bar) => Math.abs(bar.x - x)) : null };
}

function addTooltip(layer, { title, readings }, pointed, room) {
  const tooltip = add(layer, "div", "st-tooltip");
  add(tooltip, "div", "st-tooltip-title", title);
  const fitting = Math.floor(room / READING_HEIGHT) - 3;
  const most = Math.min(Math.max(fitting, LEAST_READINGS), MOST_READINGS);
  const first = Math.max(readings.indexOf(pointed) + 1 - most, 0);
  for (const reading of readings.slice(first, first + most)) {
    const name = add(tooltip, "span", "st-label", reading.label);
    if (reading.colour) name.style.setProperty("--st-swatch", reading.colour);
    name.classList.toggle("st-swatched", Boolean(reading.colour));
    const value = add(tooltip, "span", "st-value", reading.text);
    if (reading !== pointed || readings.length === 1) continue;
    for (const part of [name, value]) part.classList.add("st-pointed");
  }
  const more = readings.length - most;
  if (more > 0) add(tooltip, "div", "st-tooltip-more", `and ${more} more`);
  return tooltip;
}

// Returns a pointer's place in the pixels of a chart, which the page may have scaled.
function placeIn(chart, pointer) {
  const box = chart.getBoundingClientRect();
  const scale = box.width / chart.viewBox.baseVal.width;
  const [x, y] = [(pointer.clientX - box.left) / scale, (pointer.clientY - box.top) / scale];
  return { x, y, scale, box };
}

function drawHover(layer, chart, picture, pointer) {
  layer.replaceChildren();
  if (!pointer || !chart || !picture.spots.length) return;
  const { x, y, scale, box } = placeIn(chart, pointer);
  const found = x * scale <= box.width && pointedAt(picture, x, y);
  if (!found) return;
  const { spot, reading: pointed } = found;
  const place = (node, left, top) =>
    Object.assign(node.style, { left: `${left * scale}px`, top: `${top * scale}px` });

  const from = Math.max(spot.x - spot.width / 2, picture.plot.left);
  const to = Math.min(spot.x + spot.width / 2, picture.plot.right);
  if (to < from) return;
  const guide = place(add(layer, "div", spot.width ? "st-band" : "st-guide"), from, spot.top);
  guide.width = `${(to - from) * scale}px`;
  guide.height = `${(spot.bottom - spot.top) * scale}px`;
  for (const reading of spot.readings.filter((reading) => reading.y !== null)) {
    place(add(layer, "div", "st-ring"), spot.x, reading.y).background = reading.colour;
  }

  const tooltip = addTooltip(layer, spot, pointed, box.height);
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  // Beside the band if there is room, or else beside the pointer.
  const sides = [to, from, x, x].map(
    (edge, at) => edge * scale + (at % 2 ? -width - TOOLTIP_GAP : TOOLTIP_GAP),
  );
  tooltip.style.left = `${sides.find((left) => left >= 0 && left + width <= box.width) ?? 0}px`;
  tooltip.style.top = `${Math.max(Math.min(y * scale - height / 2, box.height - height), 0)}px`;
}
