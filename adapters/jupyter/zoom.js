// Turns gestures on a chart into the span of its x axis that the kernel is asked to draw.

const LEAST_DRAG = 5;
const LARGEST_WHEEL_STEP = 60;
const ZOOM_PER_WHEEL_STEP = 0.008;

function isZoomed(plot) {
  return Boolean(plot) && plot.shown[1] - plot.shown[0] < plot.whole[1] - plot.whole[0];
}

class Zoom {
  // `ask` takes a span, or null for the whole. `onRelease` is called at the end of a drag.
  constructor(stage, ask, onRelease) {
    Object.assign(this, { stage, ask, onRelease, plot: null, asked: null, drag: null });
    this.selection = add(stage, "div", "st-selection");
    this.selection.hidden = true;
    const tools = add(stage, "div", "st-tools");
    add(tools, "span", "st-hint", "Drag, or Ctrl + scroll");
    for (const [sign, name, act] of [
      ["‹", "Pan left", () => this.pan(-0.5)],
      ["›", "Pan right", () => this.pan(0.5)],
      ["−", "Zoom out", () => this.scale(2, 0.5)],
      ["+", "Zoom in", () => this.scale(0.5, 0.5)],
    ]) {
      const button = add(tools, "button", "st-button", sign);
      button.title = button.ariaLabel = name;
      button.onclick = act;
    }
    const on = (type, handle) =>
      stage.addEventListener(
        type,
        (event) => this.plot && (this.drag || !tools.contains(event.target)) && handle(event),
        { passive: false },
      );
    on("wheel", (event) => this.turnWheel(event));
    on("pointerdown", (event) => this.press(event));
    on("pointermove", (event) => this.move(event));
    on("pointerup", (event) => this.release(event));
    on("pointercancel", () => this.release(null));
    on("dblclick", () => this.show(null));
  }

  // The kernel's picture may be a few gestures behind.
  get span() {
    return this.asked ?? this.plot.shown;
  }

  get isSelecting() {
    return !this.selection.hidden;
  }

  follow(plot) {
    if (isZoomed(this.plot) && !isZoomed(plot)) this.asked = null;
    this.plot = plot;
  }

  show(span) {
    const [first, last] = this.plot.whole;
    const length = span ? Math.max(span[1] - span[0], this.plot.least) : Infinity;
    const low = span && Math.min(Math.max((span[0] + span[1] - length) / 2, first), last - length);
    this.asked = length < 0.999 * (last - first) ? [low, low + length] : null;
    this.ask(this.asked);
  }

  scale(factor, share) {
    const [low, high] = this.span;
    const length = Math.max((high - low) * factor, this.plot.least);
    const start = low + share * (high - low - length);
    this.show([start, start + length]);
  }

  pan(share, [low, high] = this.span) {
    this.show([low + share * (high - low), high + share * (high - low)]);
  }

  // Returns how far along the x axis a pointer is, from 0 to 1 if it is over the plot.
  shareAt(pointer) {
    const { x } = placeIn(this.stage.querySelector("svg"), pointer);
    return (x - this.plot.left) / (this.plot.right - this.plot.left);
  }

  // The wheel alone scrolls the notebook. A pinch arrives as a turn with Ctrl.
  turnWheel(event) {
    const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (event.ctrlKey || event.metaKey) {
      const step = clamp(event.deltaY, -LARGEST_WHEEL_STEP, LARGEST_WHEEL_STEP);
      this.scale(Math.exp(step * ZOOM_PER_WHEEL_STEP), clamp(this.shareAt(event), 0, 1));
    } else if (sideways && isZoomed(this.plot)) {
      this.pan((event.deltaX || event.deltaY) / (this.plot.right - this.plot.left));
    } else return;
    event.preventDefault();
  }

  press(event) {
    if (event.button !== 0) return;
    const pans = Boolean(this.asked) || isZoomed(this.plot);
    this.drag = { start: event, span: this.span, pans, moved: false };
    this.stage.setPointerCapture(event.pointerId);
  }

  move(event) {
    const { drag, plot } = this;
    if (!drag || !(drag.moved ||= Math.abs(event.clientX - drag.start.clientX) >= LEAST_DRAG)) return;
    if (drag.pans) return this.pan(this.shareAt(drag.start) - this.shareAt(event), drag.span);
    const { scale } = placeIn(this.stage.querySelector("svg"), event);
    const [from, to] = this.selected(event).map((at) => plot.left + at * (plot.right - plot.left));
    const box = { left: from, width: to - from, top: plot.top, height: plot.bottom - plot.top };
    for (const side in box) this.selection.style[side] = `${box[side] * scale}px`;
    this.selection.hidden = false;
  }

  release(event) {
    if (event && this.isSelecting) {
      const [low, high] = this.plot.shown;
      this.show(this.selected(event).map((share) => low + share * (high - low)));
    }
    this.drag = null;
    this.selection.hidden = true;
    this.onRelease();
  }

  selected(event) {
    return [this.drag.start, event].map((at) => clamp(this.shareAt(at), 0, 1)).sort((a, b) => a - b);
  }
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}
