/** Muleteer inside pi. This only asks and shows: the `muleteer` program decides everything. */

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { registerAgents } from "./agents.ts";
import { Binary } from "./binary.ts";
import { registerCommands } from "./commands.ts";
import { Groups } from "./groups.ts";
import { Missions } from "./missions.ts";
import { registerRouting } from "./routing.ts";

const ROLL_CALL = "muleteer:roll-call";

export default function muleteer(pi: ExtensionAPI): void {
  if (!isFirstCopy(pi)) return;
  const binary = new Binary();
  pi.on("session_shutdown", () => binary.close());
  const groups = new Groups(pi, binary);
  const missions = new Missions(pi, binary);
  registerRouting(pi, binary, missions);
  pi.on("session_start", (_, ctx) => registerAgents(pi, binary, ctx));
  registerCommands(pi, binary, groups, missions);
}

/** The extension may be installed both for the user and for the project. */
function isFirstCopy(pi: ExtensionAPI): boolean {
  const call = { isAnswered: false };
  pi.events.emit(ROLL_CALL, call);
  if (call.isAnswered) return false;
  const leave = pi.events.on(ROLL_CALL, (later) => Object.assign(later as object, { isAnswered: true }));
  pi.on("session_shutdown", () => leave());
  return true;
}
