/** Smart Routing: offering a mission for a prompt that deserves one. Whatever fails, the prompt runs as typed. */

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Binary } from "./binary.ts";
import type { Missions } from "./missions.ts";
import { inline, messageOf, tell } from "./show.ts";

const LABELS = {
  mission: "Run as Mission",
  normal: "Run Normally",
  always: "Always orchestrate similar tasks",
};
const STATUS = "muleteer-routing";

interface Classification {
  decision: "normal" | "suggest_mission" | "auto_mission";
  reason: string;
  choices: (keyof typeof LABELS)[];
}

export function registerRouting(pi: ExtensionAPI, binary: Binary, missions: Missions): void {
  pi.on("input", async ({ text, source, images, streamingBehavior }, ctx) => {
    // A mission could not see an image, a template's text, or the turn that is being steered.
    const standsAlone = !images?.length && !text.startsWith("/") && !streamingBehavior;
    const isMission = ctx.hasUI && source !== "extension" && standsAlone && (await wantsMission(binary, ctx, text));
    return { action: isMission && (await missions.start(ctx, text)) ? "handled" : "continue" };
  });
}

async function wantsMission(binary: Binary, ctx: ExtensionContext, prompt: string): Promise<boolean> {
  const classify = (...flags: string[]) =>
    binary.json<Classification>(ctx.cwd, ["route", "classify", ...flags, "-"], prompt);
  const local = await binary.promptly(classify("--local"));
  if (!local || local.decision === "normal") return false;

  // Only a prompt that is not plain waits for the triage route.
  ctx.ui.setStatus(STATUS, "Smart Routing…");
  const { decision, reason, choices } = await classify().catch(() => local);
  if (binary.isClosed) return false;
  ctx.ui.setStatus(STATUS, undefined);
  if (decision !== "suggest_mission") return decision === "auto_mission";

  const labels = choices.map((choice) => LABELS[choice]);
  const label = await ctx.ui.select(`Run this as a mission? (${inline(reason)})`, labels);
  const choice = choices.find((choice) => LABELS[choice] === label);
  if (!choice) return false;
  await binary
    .text(ctx.cwd, ["memory", "record", choice, "-"], prompt)
    .catch((error) => tell(ctx, `The choice was not remembered: ${messageOf(error)}`, "warning"));
  return choice !== "normal";
}
