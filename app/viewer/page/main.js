// Start-up.

import { startActions } from "./actions.js";
import { get } from "./api.js";
import { startCharts } from "./charts.js";
import { byId, el, fill } from "./dom.js";
import { startFork } from "./fork.js";
import { startHeader } from "./header.js";
import { startInspector } from "./inspector.js";
import { startKeys } from "./keys.js";
import { startLink } from "./link.js";
import { startPlayer } from "./player.js";
import { startSource } from "./source.js";
import { startStage, tabs } from "./stage.js";
import { state, update, watch } from "./state.js";
import { applyTheme } from "./theme.js";
import { startTimeline } from "./timeline.js";

function startPanels() {
  tabs("panels", "panel");
  watch(["panel"], () => {
    for (const { value } of byId("panels").children) byId(`panel-${value}`).hidden = value !== state.panel;
  });
}

function giveUp(error) {
  const [title, text] =
    error.status === 401
      ? ["This page needs its token", "Open the whole link that tickwork printed, with the part after #."]
      : ["The colony cannot be shown", error.message];
  fill(byId("fatal"), el("h2", {}, title), el("p", {}, text)).hidden = false;
}

applyTheme();
try {
  const [about, branches] = await Promise.all([get("viewer/about"), get("branches")]);
  const status = about.live ? await get("status") : null;
  update({ about, branches, status, head: (status ?? branches[0]).tick });
  applyTheme();
  startLink();
  startSource();
  startHeader();
  startStage();
  startCharts();
  startTimeline();
  startPlayer();
  startPanels();
  startInspector();
  startFork();
  startActions();
  startKeys();
} catch (error) {
  giveUp(error);
}
