/** Muleteer inside pi. This only asks and shows: the `muleteer` program decides everything. */

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { registerAgents } from "./agents.ts";
import { Binary } from "./binary.ts";
import { registerCommands } from "./commands.ts";
import { Groups } from "./groups.ts";
import { Missions } from "./missions.ts";
import { registerRouting } from "./routing.ts";

export default function muleteer(pi: ExtensionAPI): void {
  const binary = new Binary();
  pi.on("session_shutdown", () => binary.close());
  const groups = new Groups(pi, binary);
  const missions = new Missions(pi, binary);
  registerRouting(pi, binary, missions);
  registerAgents(pi, binary);
  registerCommands(pi, binary, groups, missions);
}
