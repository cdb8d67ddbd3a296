"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const numbers = (text) => text.split(" ").map(Number);
const move = (root, x) =>
  all(".moves", root).forEach((mark) => mark.setAttribute("transform", `translate(${x} 0)`));

// A table that is wider than its box becomes a list of records, each cell under its own heading.
function fitTables(root = document) {
  const boxes = all(".scroll", root).filter((box) => !box.closest("[hidden], details:not([open])"));
  boxes.filter((box) => !box.dataset.labelled).forEach(labelCells);
  boxes.forEach((box) => box.classList.remove("stacked"));
  boxes.filter((box) => box.scrollWidth > box.clientWidth + 1).forEach((box) => box.classList.add("stacked"));
}

function labelCells(box) {
  box.dataset.labelled = "yes";
  for (const table of all("table", box)) {
    const heads = all("thead th", table).map((head) => head.textContent);
    for (const row of table.rows) {
      let column = 0;
      for (const cell of row.cells) {
        if (cell.colSpan === 1 && heads[column]) cell.dataset.label = heads[column];
        if ([...cell.childNodes].some((node) => /\S{16}/.test(node.textContent))) cell.classList.add("long");
        column += cell.colSpan;
      }
    }
  }
}

// Every choice was computed by the controller itself; this only shows the one for a stop.
function epsilonSlider(section) {
  const slider = byId("epsilon"), rows = all("#ranking tbody tr"), words = all("#choice b");
  const [choices, shifts] = ["choices", "shifts"].map((key) => numbers(section.dataset[key]));
  const stops = section.dataset.stops.split(" ");
  const texts = [...words, ...all("#ranking .status")], original = texts.map((node) => node.textContent);
  function show(stop) {
    const status = (row) => (stop >= Number(row.dataset.entry) ? "supported" : "unsupported");
    const chosen = rows[choices[stop]];
    for (const row of rows) {
      row.classList.toggle("chosen", row === chosen);
      row.querySelector(".status").textContent = (row === chosen ? "chosen, " : "") + status(row);
    }
    fitTables(section);
    words[0].textContent = stops[stop];
    words[1].textContent = chosen.querySelector(".name").textContent;
    words[2].textContent = section.dataset.states.split(",")[stop];
    slider.setAttribute("aria-valuetext", words[0].textContent);
    move(section, shifts[stop]);
  }
  function reset() {
    slider.value = slider.defaultValue;
    texts.forEach((node, i) => (node.textContent = original[i]));
    rows.forEach((row, i) => row.classList.toggle("chosen", i === 0));
    slider.setAttribute("aria-valuetext", original[0]);
    move(section, 0);
    fitTables(section);
  }
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  byId("reset").addEventListener("click", reset);
  reset();
}

function stepper(section) {
  const slider = byId("step"), steps = all(".step"), tracks = all("[data-pitch]");
  const differing = steps.flatMap((step, i) => (step.classList.contains("differs") ? [i] : []));
  function show(wanted) {
    slider.value = wanted;
    const now = slider.valueAsNumber;
    steps.forEach((step, i) => (step.hidden = i !== now));
    tracks.forEach((track) => move(track, now * track.dataset.pitch));
    fitTables(steps[now]);
    byId("back").disabled = now === 0;
    byId("on").disabled = now === steps.length - 1;
  }
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  byId("back").addEventListener("click", () => show(slider.valueAsNumber - 1));
  byId("on").addEventListener("click", () => show(slider.valueAsNumber + 1));
  byId("differing").addEventListener("click", () =>
    show(differing.find((i) => i > slider.valueAsNumber) ?? differing[0]));
  all(".jump").forEach((button, i) => button.addEventListener("click", () => {
    show(i);
    section.scrollIntoView();
  }));
  for (const track of tracks) {
    track.addEventListener("click", (event) => {
      const toPlot = track.querySelector("svg").getScreenCTM().inverse();
      const x = new DOMPoint(event.clientX, event.clientY).matrixTransform(toPlot).x;
      show(Math.round((x - track.dataset.origin) / track.dataset.pitch));
    });
  }
  show(slider.valueAsNumber);
}

document.body.classList.add("live");
if (byId("candidates")) epsilonSlider(byId("candidates"));
if (byId("episode")) stepper(byId("episode"));
let width = innerWidth;
addEventListener("resize", () => {
  if (width !== innerWidth) fitTables();
  width = innerWidth;
});
addEventListener("toggle", () => fitTables(), true);
fitTables();
