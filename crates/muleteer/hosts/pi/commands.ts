/** The slash commands. */

import { spawnSync } from "node:child_process";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Binary, unstartable } from "./binary.ts";
import { changeFiles, command, diff } from "./changes.ts";
import type { Groups } from "./groups.ts";
import type { Missions } from "./missions.ts";
import { PROGRAM } from "./program.ts";
import { controlCenter } from "./selectors.ts";
import { messageOf, tell } from "./show.ts";

type Action = (ctx: ExtensionContext, words: string[], line: string) => Promise<unknown>;

export function registerCommands(pi: ExtensionAPI, binary: Binary, groups: Groups, missions: Missions): void {
  const register = (name: string, description: string, action: Action) =>
    pi.registerCommand(name, {
      description,
      async handler(line, ctx) {
        await action(ctx, line.split(/\s+/).filter(Boolean), line).catch((error) => {
          if (!binary.isClosed) tell(ctx, messageOf(error), "error");
        });
      },
    });
  const show = async (ctx: ExtensionContext, ...args: string[]) => tell(ctx, await binary.text(ctx.cwd, args));
  const open = async (ctx: ExtensionContext, ...args: string[]) => {
    await lendTerminal(ctx, args);
    await groups.refresh(ctx);
  };

  register("orchestrator", "Open Muleteer's Control Center", async (ctx) => {
    if (ctx.mode === "tui") await open(ctx, "ui");
    else if (ctx.mode === "rpc") await controlCenter(binary, groups, ctx);
  });
  register("model-groups", "Edit the groups of models", async (ctx) => {
    if (ctx.mode === "tui") await open(ctx, "ui", "groups");
    else if (ctx.mode === "rpc") tell(ctx, "/model-groups needs a terminal. Use `muleteer groups` instead.", "warning");
  });
  register("runs", "List Muleteer's runs, or: RUN, stop RUN", (ctx, words) =>
    words[0] === "stop" ? show(ctx, "stop", "--", ...words.slice(1)) : show(ctx, "status", "--", ...words),
  );
  register("missions", "List missions, or: NAME, apply NAME, cancel NAME, resume NAME [ANSWER]", (ctx, words, line) => {
    const [first, name] = words;
    if (!first) return show(ctx, "mission", "list");
    // The answer keeps its own spaces and line breaks.
    if (name && first === "resume") return missions.resume(ctx, name, line.replace(/^\s*\S+\s+\S+\s*/, ""));
    if (name && (first === "apply" || first === "cancel")) return show(ctx, "mission", first, "--", name);
    return show(ctx, "mission", "show", "--", ...words);
  });
  register("diff", "Show what Muleteer's latest run changed, or: RUN [STEP] [--stat]", (ctx, words) =>
    diff(binary, ctx, words),
  );
  register("undo", "Take back what a Muleteer run changed: RUN [STEP] [--redo]", (ctx, words) =>
    changeFiles(binary, ctx, command("undo", words, "--redo")),
  );
  register("apply", "Bring a Muleteer run's work into your files: RUN [STEP]", (ctx, words) =>
    changeFiles(binary, ctx, command("apply", words)),
  );
  register("route-health", "Show which routes are cooling down or blocked", (ctx) => show(ctx, "health"));
  register("stats", "Show success and cost by route: 24h, 7d or 30d", (ctx, words) =>
    show(ctx, "stats", ...words.map((period) => `--since=${period}`)),
  );
}

/** Runs a full-screen command in pi's place. It blocks, so that pi cannot draw or read a key meanwhile. */
async function lendTerminal(ctx: ExtensionContext, args: string[]): Promise<void> {
  const failure = await ctx.ui.custom<Error | undefined>((tui, _theme, _keys, done) => {
    // Otherwise a full-screen pi prints the whole conversation into the scrollback.
    tui.stop({ preserveScreen: tui.mode === "fullscreen" });
    const { error, status, stderr } = spawnSync(PROGRAM, args, {
      cwd: ctx.cwd,
      stdio: ["inherit", "inherit", "pipe"],
      encoding: "utf8",
    });
    tui.start();
    tui.requestRender(true);
    if (error) done(unstartable(ctx.cwd, error));
    else done(status !== 0 && stderr ? new Error(stderr.trim().replace(/^error: /, "")) : undefined);
    return { render: () => [], invalidate() {} };
  });
  if (failure) throw failure;
}
