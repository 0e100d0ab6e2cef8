// Starts the page.
import { connectControls, drawControls } from "./controls.js";
import { page } from "./data.js";
import { $, hide } from "./dom.js";
import { drawHeard } from "./heard.js";
import { drawLegend, drawNetwork } from "./network.js";
import { drawOpening } from "./opening.js";
import { drawPaths, drawQuestion } from "./paths.js";
import { drawPrivate } from "./private.js";
import { drawSpread } from "./spread.js";
import { restore, show, state, watch } from "./state.js";
import { drawTranscript } from "./transcript.js";
import { drawWorld } from "./world.js";

// A figure is saved from the page itself, which may have travelled without its folder.
for (const link of document.querySelectorAll("a.vector")) {
  const [type, image] = link.closest("figure").querySelector("img")?.src.split(",") ?? [];
  // The saved figure is meant for paper, so it loses the style for dark mode.
  if (image) link.href = `${type},${btoa(atob(image).replace(/<style>.*?<\/style>/s, ""))}`;
}

// A link within the page must leave the address, which holds the view, as it is.
for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.addEventListener("click", (event) => {
    const heading = $(link.getAttribute("href").slice(1));
    event.preventDefault();
    heading.tabIndex = -1;
    heading.focus();
    heading.scrollIntoView();
  });
}

if (page.lists && $("opening")) drawOpening();

if (page.runs.length) {
  connectControls();
  // Two charts share a row, so each is drawn only once it is known whether the other is shown.
  watch(() => {
    hide("paths-view", !state.run.measures.length);
    hide("ties-view", !state.run.measures.length && !state.run.ties.length && !state.run.meets);
  });
  for (const draw of [drawControls, drawQuestion, drawLegend, drawNetwork, drawPaths, drawWorld, drawHeard, drawPrivate, drawSpread, drawTranscript]) watch(draw);
  for (const moment of ["pageshow", "hashchange"]) addEventListener(moment, restore);
  restore();
  hide("unstarted", true);
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width !== innerWidth) show({});
    width = innerWidth;
  });
  // A shared address opens at its view, once the figures above it have their sizes.
  const shared = location.hash.includes("=") && performance.getEntriesByType("navigation")[0]?.type === "navigate";
  if (shared) addEventListener("load", () => $(state.search ? "talk" : "explorer").scrollIntoView());
}
