// Puts the kernel's picture on the page, with a tooltip, a status line and buttons.
// The picture's markup arrives escaped. Everything else is only ever set as text.

const ENDED = ["Finished", "Stopped", "Failed"];
const MOST_READINGS = 12;
const TOOLTIP_GAP = 12;

function add(parent, tag, className, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.className = className;
  child.textContent = text;
  return child;
}

function nearest(spots, x, y) {
  const distance = (spot) => {
    const outside = Math.max(spot.top - y, y - spot.bottom, 0);
    return Math.hypot(spot.x - x, outside);
  };
  return spots.reduce((best, spot) => (distance(spot) < distance(best) ? spot : best));
}

function drawHover(layer, chart, spots, pointer) {
  layer.replaceChildren();
  if (!pointer || !chart || !spots.length) return;
  const box = chart.getBoundingClientRect();
  const scale = box.width / chart.viewBox.baseVal.width;
  const [x, y] = [pointer.clientX - box.left, pointer.clientY - box.top];
  if (x > box.width) return;
  const spot = nearest(spots, x / scale, y / scale);
  const place = (node, top) =>
    Object.assign(node.style, { left: `${spot.x * scale}px`, top: `${top * scale}px` });

  const guide = place(add(layer, "div", spot.width ? "st-band" : "st-guide"), spot.top);
  guide.width = `${spot.width * scale}px`;
  guide.height = `${(spot.bottom - spot.top) * scale}px`;
  for (const reading of spot.readings.filter((reading) => reading.y !== null)) {
    place(add(layer, "div", "st-ring"), reading.y).background = reading.colour;
  }
  const tooltip = add(layer, "div", "st-tooltip");
  add(tooltip, "div", "st-tooltip-title", spot.title);
  for (const { label, text, colour } of spot.readings.slice(0, MOST_READINGS)) {
    const name = add(tooltip, "span", "st-label", label);
    if (colour) name.style.setProperty("--st-swatch", colour);
    name.classList.toggle("st-swatched", Boolean(colour));
    add(tooltip, "span", "st-value", text);
  }
  const more = spot.readings.length - MOST_READINGS;
  if (more > 0) add(tooltip, "div", "st-tooltip-title", `and ${more} more`);

  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const gap = (spot.width * scale) / 2 + TOOLTIP_GAP;
  const after = spot.x * scale + gap;
  const left = after + width > box.width ? after - width - 2 * gap : after;
  tooltip.style.left = `${Math.max(left, 0)}px`;
  tooltip.style.top = `${Math.max(Math.min(y - height / 2, box.height - height), 0)}px`;
}

// Columns only ever grow, or the table would shake as its values change.
function steadyColumns(canvas, widths) {
  const headings = [...canvas.querySelectorAll("th")];
  for (const heading of headings) {
    const name = heading.textContent;
    widths.set(name, Math.max(widths.get(name) ?? 0, heading.offsetWidth));
  }
  for (const heading of headings) heading.style.minWidth = `${widths.get(heading.textContent)}px`;
}

function render({ model, el }) {
  const root = add(el, "div", "st-view");
  const stage = add(root, "div", "st-stage");
  const canvas = add(stage, "div", "st-canvas");
  const layer = add(stage, "div", "st-hover");
  const footer = add(root, "div", "st-footer");
  const state = add(footer, "span", "st-state");
  const facts = add(footer, "span", "st-facts");
  const pause = add(footer, "button", "st-button", "Pause");
  const stop = add(footer, "button", "st-button", "Stop");
  const columnWidths = new Map();
  let spots = [];
  let pointer = null;
  let frame = null;

  const hover = () => drawHover(layer, canvas.querySelector("svg"), spots, pointer);

  function drawPicture() {
    frame = null;
    const picture = JSON.parse(model.get("picture"));
    canvas.innerHTML = picture.markup;
    spots = picture.spots;
    steadyColumns(canvas, columnWidths);
    // Nor does a live table shrink, or the cells below would jump as its rows come and go.
    if (canvas.querySelector("table")) canvas.style.minHeight = `${canvas.offsetHeight}px`;
    hover();
  }

  function drawStatus() {
    const status = JSON.parse(model.get("status"));
    root.dataset.state = state.textContent = status.state;
    facts.textContent = status.text;
    pause.textContent = status.state === "Paused" ? "Resume" : "Pause";
    pause.hidden = stop.hidden = ENDED.includes(status.state);
  }

  // Pictures that come faster than the browser paints, or while the tab is hidden, are skipped.
  model.on("change:picture", () => (frame ??= requestAnimationFrame(drawPicture)));
  model.on("change:status", drawStatus);
  pause.onclick = () => model.send({ press: pause.textContent.toLowerCase() });
  stop.onclick = () => model.send({ press: "stop" });
  stage.onpointermove = stage.onpointerleave = (event) => {
    pointer = event.type === "pointerleave" ? null : event;
    hover();
  };

  let width = 0;
  const resizing = new ResizeObserver(() => {
    if (!stage.clientWidth || stage.clientWidth === width) return;
    width = stage.clientWidth;
    if (canvas.querySelector("svg")) model.send({ width });
  });
  resizing.observe(stage);
  drawPicture();
  drawStatus();
  return () => {
    resizing.disconnect();
    cancelAnimationFrame(frame);
  };
}

export default { render };
