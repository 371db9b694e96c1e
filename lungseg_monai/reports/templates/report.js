// The viewer's state, and the keys, wheels, fingers and buttons that change it.
const WHEEL_PIXELS = 100, WHEEL_PAUSE_MS = 400, SWIPE_PIXELS = 12, CLICK_PIXELS = 4, PAN_PIXELS = 40, ZOOM_STEP = 1.4;
const viewer = document.getElementById("viewer");
const chart = document.getElementById("chart");
const panes = [...viewer.querySelectorAll(".pane")].map((figure, axis) => new Pane(figure, axis));
const roomy = panes.length > 1 && viewer.clientWidth > 600 && viewer.clientHeight > 500;
const state = { place: volume.start, plane: roomy ? "all" : "axial", window: volume.window, overlay: "fill" };
let active = panes[0];

function change(changes = {}) {
  Object.assign(state, changes);
  viewer.dataset.plane = state.plane;
  for (const button of viewer.querySelectorAll("[data-setting]")) {
    button.setAttribute("aria-pressed", state[button.dataset.setting] === button.value);
  }
  for (const pane of panes) pane.figure.hidden = !["all", pane.figure.id].includes(state.plane);
  if (active.figure.hidden) active = panes.find((pane) => !pane.figure.hidden);
  for (const pane of panes) pane.draw(state);
  if (chart) {
    const share = rescale(volume.depths[state.place[0]], chart.dataset.lungs, chart.dataset.span);
    chart.querySelector("hr").style.top = `${100 * clamp(share, 0, 1)}%`;
    Object.assign(chart, { ariaValueMax: slices - 1, ariaValueNow: state.place[0], ariaValueText: volume.captions[state.place[0]] });
  }
}

// From one span to another, each given as JSON.
function rescale(value, ...spans) {
  const [from, to] = spans.map((span) => JSON.parse(span));
  return to[0] + (value - from[0]) / (from[1] - from[0]) * (to[1] - to[0]);
}

function step({ axis }, by) {
  change({ place: state.place.with(axis, clamp(state.place[axis] + by, 0, volume.shape[axis] - 1)) });
}

function jump(slice) {
  active = Object.assign(panes[0], { zoom: 1 });
  change({ place: state.place.with(0, slice), plane: state.plane === "all" ? "all" : "axial" });
  viewer.scrollIntoView({ block: "nearest" });
}

function cycle(setting) {
  const values = [...viewer.querySelectorAll(`[data-setting="${setting}"]`)].map((button) => button.value);
  if (values.length) change({ [setting]: values[(values.indexOf(state[setting]) + 1) % values.length] });
}

function magnify(pane, factor, point) {
  pane.magnify(factor, point);
  change();
}

// These go the way that the browser's own sliders do, so a key does the same wherever the focus is.
const STEPS = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 10, PageDown: -10, End: 1e6, Home: -1e6 };
const PANS = { ArrowUp: [0, 1], ArrowRight: [-1, 0], ArrowDown: [0, -1], ArrowLeft: [1, 0] };
const COMMANDS = {
  "+": () => magnify(active, ZOOM_STEP),
  "=": () => magnify(active, ZOOM_STEP),
  "-": () => magnify(active, 1 / ZOOM_STEP),
  0: () => panes.forEach((pane) => magnify(pane, 0)),
  o: () => cycle("overlay"),
  w: () => cycle("window"),
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { key, target } = event, pane = target === chart ? panes[0] : active;
  // Elsewhere, the keys that scroll a page still do.
  const steers = viewer.contains(target) || target === chart || key === "ArrowLeft" || key === "ArrowRight";
  if (steers && event.shiftKey && key in PANS) {
    pane.pan(...PANS[key].map((way) => way * PAN_PIXELS));
    change();
  } else if (steers && key in STEPS) step(pane, STEPS[key]);
  else if (target === chart && key === "Enter") openSlice(state.place[0]);
  else if (key.toLowerCase() in COMMANDS) COMMANDS[key.toLowerCase()]();
  else return;
  event.preventDefault();
}

function openSlice(slice) {
  jump(slice);
  active.canvas.focus({ preventScroll: true });
}

// A wheel's notch is one slice. A trackpad's many small events add up to a notch now and then.
function listenToWheel(pane) {
  let travel = 0, last = -Infinity;
  pane.canvas.addEventListener("wheel", (event) => {
    if (slices === 1 && !event.ctrlKey) return;
    event.preventDefault();
    active = pane;
    const pixels = event.deltaMode ? Math.sign(event.deltaY) * WHEEL_PIXELS : event.deltaY;
    if (event.ctrlKey) return magnify(pane, Math.exp(-clamp(pixels, -25, 25) / 100), event);
    if (!pixels) return;
    travel += pixels;
    if (event.timeStamp - last > WHEEL_PAUSE_MS || Math.abs(travel) >= WHEEL_PIXELS) {
      step(pane, -Math.sign(pixels));
      travel = 0;
    }
    last = event.timeStamp;
  }, { passive: false });
}

// Two fingers zoom. One finger, or the mouse, pans a picture that is zoomed, and else goes through the slices.
function listenToPointers(pane) {
  const { canvas } = pane, down = new Map(), readout = pane.figure.querySelector(".readout");
  const distance = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
  let moved = 0, swipe = 0;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    down.set(event.pointerId, event);
    [active, moved, swipe] = [pane, down.size > 1 ? Infinity : 0, 0];
  });
  canvas.addEventListener("pointermove", (event) => {
    const before = down.get(event.pointerId);
    readout.textContent = before ? "" : describe(pane.placeAt(event, state.place));
    if (!before) return;
    down.set(event.pointerId, event);
    const [right, lower] = [event.clientX - before.clientX, event.clientY - before.clientY];
    const other = [...down.values()].find((finger) => finger !== event);
    moved += Math.hypot(right, lower);
    if (other) {
      pane.pan(right / 2, lower / 2);
      const between = { clientX: (event.clientX + other.clientX) / 2, clientY: (event.clientY + other.clientY) / 2 };
      magnify(pane, distance(event, other) / distance(before, other) || 1, between);
    } else if (pane.zoom > 1) {
      pane.pan(right, lower);
      change();
    } else if (moved < Infinity) {
      swipe += Math.abs(right) > Math.abs(lower) ? right : -lower;
      step(pane, Math.trunc(swipe / SWIPE_PIXELS));
      swipe %= SWIPE_PIXELS;
    }
  });
  canvas.addEventListener("pointerup", (event) => {
    if (down.delete(event.pointerId) && moved < CLICK_PIXELS) change({ place: pane.placeAt(event, state.place) });
  });
  canvas.addEventListener("pointercancel", (event) => down.delete(event.pointerId));
  canvas.addEventListener("pointerleave", () => (readout.textContent = ""));
}

function listen() {
  document.addEventListener("keydown", onKey);
  for (const pane of panes) {
    listenToWheel(pane);
    listenToPointers(pane);
    pane.figure.addEventListener("focusin", () => (active = pane));
    pane.slider.addEventListener("input", () => step(pane, pane.slider.valueAsNumber - state.place[pane.axis]));
    new ResizeObserver(() => pane.draw(state)).observe(pane.canvas);
  }
  for (const button of document.querySelectorAll("button")) {
    const { setting, key, slice } = button.dataset;
    button.addEventListener("click", setting ? () => change({ [setting]: button.value }) : COMMANDS[key] ?? (() => openSlice(+slice)));
  }
  // Tabbing into the viewer brings all of it into sight.
  viewer.addEventListener("focusin", (event) => event.target.matches(":focus-visible") && viewer.scrollIntoView({ block: "nearest" }));
  chart?.addEventListener("click", (event) => {
    const box = chart.getBoundingClientRect();
    openSlice(indexAt(0, rescale((event.clientY - box.top) / box.height, chart.dataset.span, chart.dataset.lungs)));
  });
}

await Promise.all([loadMask("regions"), loadMask("classes"), loadSlice(state.place[0])]);
change();
for (let first = 0; first < slices; first += 16) {
  await Promise.all(volume.greys.slice(first, first + 16).map((_, at) => loadSlice(first + at)));
}
for (const pane of panes) pane.prepared = null;
listen();
change();
viewer.removeAttribute("aria-busy");
