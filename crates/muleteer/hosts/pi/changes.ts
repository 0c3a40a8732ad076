/** `/diff`, `/undo` and `/apply`. */

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Binary } from "./binary.ts";
import { inert, tell } from "./show.ts";

const LONGEST_PATCH = 50_000;

export async function diff(binary: Binary, ctx: ExtensionContext, words: string[]): Promise<void> {
  const { stdout, stderr, code } = await binary.outcome(ctx.cwd, command("diff", words, "--stat"));
  if (code !== 0) throw new Error(stderr.replace(/^error: /, "") || "muleteer diff gave no answer");
  const isCut = ctx.hasUI && stdout.length > LONGEST_PATCH;
  const patch = isCut ? stdout.slice(0, LONGEST_PATCH).toWellFormed() : stdout;
  const notes = joined(isCut ? `… \`muleteer diff ${words.join(" ")}\` has the rest` : "", stderr);
  if (ctx.mode === "tui") ctx.ui.notify(joined(coloured(ctx, inert(patch)), inert(notes)), "info");
  else tell(ctx, joined(patch, notes));
}

/** Carries out `undo` or `apply`. The program names files on stdout, and warns or refuses on stderr. */
export async function changeFiles(binary: Binary, ctx: ExtensionContext, args: string[]): Promise<void> {
  const { stdout, stderr, code } = await binary.outcomeUninterrupted(ctx.cwd, args);
  if (code !== 0) {
    throw new Error(joined(stderr.replace(/^error: /m, ""), stdout) || `muleteer ${args[0]} gave no answer`);
  }
  if (!binary.isClosed) tell(ctx, joined(stdout, stderr), /^warning: /m.test(stderr) ? "warning" : "info");
}

/** The arguments for `name`. Of the user's `words`, only `flag` is taken as one. */
export function command(name: string, words: string[], flag?: string): string[] {
  const flags = flag && words.includes(flag) ? [flag] : [];
  return [name, ...flags, "--", ...words.filter((word) => word !== flag)];
}

function coloured({ ui: { theme } }: ExtensionContext, patch: string): string {
  const colour = (line: string) => {
    if (line.startsWith("+")) return theme.fg("toolDiffAdded", line);
    if (line.startsWith("-")) return theme.fg("toolDiffRemoved", line);
    return theme.fg(line.startsWith("diff --git ") ? "accent" : "toolDiffContext", line);
  };
  return patch.replace(/.+/g, colour);
}

function joined(...parts: string[]): string {
  return parts.filter(Boolean).join("\n");
}
