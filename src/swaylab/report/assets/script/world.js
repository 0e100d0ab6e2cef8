// The view of a run's world. Each script in worlds/ adds its own drawing function to `worldViews`.
import { fill } from "./dom.js";
import { state } from "./state.js";

export const worldViews = {};

export function drawWorld() {
  const { world } = state.run;
  if (world) worldViews[world.view](world);
  else fill("world");
}
