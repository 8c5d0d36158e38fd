// Puts the kernel's picture on the page, with a status line and buttons.
// The picture's markup arrives escaped. Everything else is only ever set as text.
// The kernel joins this file, hover.js and zoom.js into one module.

const ENDED = ["Finished", "Stopped", "Failed"];
const SILENCE_MS = 4000;
const SILENT = { state: "No answer", text: "The kernel is busy, restarted or out of reach." };

function add(parent, tag, className, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.className = className;
  child.textContent = text;
  return child;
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
  const back = add(footer, "button", "st-button st-back");
  const pause = add(footer, "button", "st-button", "Pause");
  const stop = add(footer, "button", "st-button", "Stop");
  const problem = add(root, "div", "st-problem");
  const columnWidths = new Map();
  let picture = null;
  let pointer = null;
  let frame = null;
  let silence = null;
  let silent = false;

  // Pictures that come faster than the browser paints, or while the tab is hidden, are skipped.
  const drawSoon = () => (frame ??= requestAnimationFrame(drawPicture));
  const zoom = new Zoom(stage, (span) => model.send({ span }), drawSoon);
  const hover = () =>
    drawHover(layer, canvas.querySelector("svg"), picture, zoom.drag?.moved ? null : pointer);

  function drawPicture() {
    frame = null;
    if (zoom.drag && !zoom.drag.pans) return; // what is being selected must hold still
    picture = JSON.parse(model.get("picture"));
    canvas.innerHTML = picture.markup;
    zoom.follow(picture.plot);
    root.toggleAttribute("data-zoomable", Boolean(picture.plot));
    root.toggleAttribute("data-zoomed", isZoomed(picture.plot));
    steadyColumns(canvas, columnWidths);
    // Nor does a live table shrink, or the cells below would jump as its rows come and go.
    if (canvas.querySelector("table")) canvas.style.minHeight = `${canvas.offsetHeight}px`;
    hover();
    drawStatus();
  }

  function drawStatus() {
    const said = JSON.parse(model.get("status"));
    const ended = ENDED.includes(said.state);
    const status = silent && !ended ? SILENT : said;
    root.toggleAttribute("data-ended", ended);
    root.dataset.state = state.textContent = status.state;
    setText(facts, status.text);
    setText(problem, status.problem ?? "");
    setText(pause, said.state === "Paused" ? "Resume" : "Pause");
    setText(back, ended ? "Show all" : "Back to live");
    back.hidden = !isZoomed(picture.plot);
    stop.hidden = ended || said.state === "Stopping";
    pause.hidden = stop.hidden || !back.hidden;
  }

  function heard() {
    clearTimeout(silence);
    silent = false;
    silence = setTimeout(() => {
      silent = true;
      drawStatus();
    }, SILENCE_MS);
    drawStatus();
  }

  const listeners = { "change:picture": drawSoon, "change:status": heard, "change:pulse": heard };
  for (const name in listeners) model.on(name, listeners[name]);
  back.onclick = () => model.send({ press: "resume" });
  pause.onclick = () => model.send({ press: pause.textContent.toLowerCase() });
  stop.onclick = () => model.send({ press: "stop" });
  stage.onpointerover = stage.onpointermove = stage.onpointerleave = (event) => {
    pointer = event.type === "pointerleave" || event.target.closest(".st-tools") ? null : event;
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
  heard();
  return () => {
    for (const name in listeners) model.off(name, listeners[name]);
    resizing.disconnect();
    cancelAnimationFrame(frame);
    clearTimeout(silence);
  };
}

// Setting the same text again would undo the user's selection of it.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// In JupyterLab an ended view's output is only its still picture, so that it outlasts the kernel.
// While the kernel lives, the widget takes that picture's place on the page.
function initialize({ model }) {
  if (!document.querySelector(".jp-Notebook")) return;
  const selector = `.${model.get("mark")}, img[src*="${model.get("mark")}"]`;
  const removers = new Map();

  function revive(within) {
    const stills = within.matches(selector) ? [within] : within.querySelectorAll(selector);
    for (const still of stills) {
      const el = still.closest(".jp-OutputArea-output");
      if (!el) continue;
      el.classList.remove("jp-RenderedHTMLCommon", "jp-RenderedHTML", "jp-RenderedSVG");
      el.replaceChildren();
      removers.get(el)?.();
      removers.set(el, render({ model, el }));
    }
  }

  const additions = new MutationObserver((changes) => {
    for (const { target, addedNodes } of changes) {
      if (target.closest?.(".st-view")) continue;
      for (const node of addedNodes) if (node instanceof Element) revive(node);
    }
  });
  additions.observe(document.body, { childList: true, subtree: true });
  revive(document.body);
  model.send({ revives: true });
  return () => {
    additions.disconnect();
    for (const remove of removers.values()) remove();
  };
}

export default { initialize, render };
