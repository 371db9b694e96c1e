"use strict";
const slices = JSON.parse(document.getElementById("slices").textContent);
const viewer = document.getElementById("viewer");
const slider = document.getElementById("slice");
const overlay = document.getElementById("overlay");

function show(index) {
  slider.value = index;  // The slider keeps it in range.
  const slice = slices[slider.valueAsNumber];
  viewer.querySelector(".grey").src = slice.grey;
  viewer.querySelector(".overlay").src = slice.overlay;
  viewer.querySelector("figcaption").textContent = slice.caption;
  for (const line of document.querySelectorAll(".by-height hr")) line.style.top = `${100 * slice.depth}%`;
}

function step(event, by) {
  if (slices.length === 1) return;
  event.preventDefault();
  show(slider.valueAsNumber + by);
}

function jump(index) {
  show(index);
  viewer.scrollIntoView({ block: "nearest" });
}

slider.addEventListener("input", () => show(slider.valueAsNumber));
overlay.addEventListener("change", () => document.body.classList.toggle("plain", !overlay.checked));
viewer.addEventListener("wheel", (event) => step(event, Math.sign(event.deltaY)), { passive: false });
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const steps = { ArrowLeft: -1, ArrowRight: 1 };
  if (event.target === viewer) Object.assign(steps, { ArrowUp: -1, ArrowDown: 1 });
  if (event.key in steps) step(event, steps[event.key]);
  if (event.key.toLowerCase() === "o") overlay.click();
});
for (const figure of document.querySelectorAll("[data-slice]")) {
  figure.addEventListener("click", () => jump(Number(figure.dataset.slice)));
}
for (const panel of document.querySelectorAll(".by-height")) {
  panel.addEventListener("click", (event) => {
    const box = panel.getBoundingClientRect();
    const distances = slices.map((slice) => Math.abs(slice.depth - (event.clientY - box.top) / box.height));
    jump(distances.indexOf(Math.min(...distances)));
  });
}
show(slider.valueAsNumber);
