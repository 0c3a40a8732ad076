/** The groups in effect: their names in the system prompt, and `#name` in the editor. */

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteProvider } from "@earendil-works/pi-tui";
import type { Binary } from "./binary.ts";
import type { Route } from "./mcp.ts";
import { describe, inline, messageOf, tell } from "./show.ts";

const SECTION = "model_groups";
const TOKEN = /(?:^|[ \t])(#[^\s#]*)$/;

export interface GroupRoute extends Route {
  enabled: boolean;
  problem: string | null;
}

export interface Group {
  name: string;
  replaced: boolean;
  routes: GroupRoute[];
}

export class Groups {
  readonly #binary: Binary;
  /** Settles once the latest reading is in, or late. */
  #reading: Promise<unknown> = Promise.resolve();
  #known: Group[] = [];

  constructor(pi: ExtensionAPI, binary: Binary) {
    this.#binary = binary;
    pi.on("session_start", (_, ctx) => {
      ctx.ui.addAutocompleteProvider((others) => this.#completion(others));
      const warn = (error: unknown) => {
        if (!binary.isClosed && ctx.hasUI)
          tell(ctx, `Muleteer's groups are not loaded: ${messageOf(error)}`, "warning");
      };
      this.refresh(ctx).catch(warn);
    });
    pi.on("session_compact", (_, ctx) => void this.refresh(ctx));
    // The settings may have been edited outside pi. Read now, they add nothing to Smart Routing's wait.
    pi.on("input", (_, ctx) => void this.refresh(ctx));
    pi.on("before_agent_start", async ({ systemPromptOptions }) => {
      const groups = await this.#current();
      if (groups.length > 0) systemPromptOptions.sections[SECTION] = guidance(groups);
    });
  }

  /** Reads the groups again. If that fails, there are none. */
  refresh({ cwd }: ExtensionContext): Promise<Group[]> {
    const read = async () => {
      const { groups } = await this.#binary.json<{ groups: Group[] }>(cwd, ["groups", "list"]);
      return groups.filter((group) => !group.replaced);
    };
    const found = cwd ? read() : Promise.resolve([]);
    const keep = (groups: Group[]) => {
      if (this.#reading === reading) this.#known = groups;
    };
    const reading: Promise<unknown> = this.#binary.promptly(found.catch(() => []).then(keep));
    this.#reading = reading;
    return found;
  }

  async #current(): Promise<Group[]> {
    await this.#reading;
    return this.#known;
  }

  #completion(others: AutocompleteProvider): AutocompleteProvider {
    return {
      triggerCharacters: [...(others.triggerCharacters ?? []), "#"],
      getSuggestions: async (lines, row, column, options) => {
        const prefix = TOKEN.exec(lines[row]?.slice(0, column) ?? "")?.[1];
        const items = (prefix ? await this.#current() : [])
          .map(({ name, routes }) => {
            const token = `#${inline(name)}`;
            return { value: token, label: token, description: routes.map(describeMember).join("; ") || "empty" };
          })
          .filter(({ value }) => prefix && value.toLowerCase().startsWith(prefix.toLowerCase()));
        return prefix && items.length > 0 ? { prefix, items } : others.getSuggestions(lines, row, column, options);
      },
      // For a `#`, pi's own inserts the value and nothing else.
      applyCompletion: (...args) => others.applyCompletion(...args),
      shouldTriggerFileCompletion: (...args) => others.shouldTriggerFileCompletion?.(...args) ?? true,
    };
  }
}

export function describeMember(route: GroupRoute): string {
  if (!route.enabled) return `${describe(route)} (disabled)`;
  return route.problem ? `${describe(route)} (unavailable)` : describe(route);
}

function guidance(groups: Group[]): string {
  // A name is text from a file, and must not end the section or pass for two.
  const shown = ({ name }: Group) =>
    /^[\p{L}\p{N}._-]+$/u.test(name) ? name : inline(JSON.stringify(name)).replaceAll("<", "\\u003c");
  return [
    "## Model Groups for spawn",
    `Groups: ${groups.map(shown).join(", ")}`,
    "Give `spawn` one of these exact names as `group` only when the user clearly asked for it or wrote #name.",
    "When in doubt, leave `group` out. A name says nothing about the models behind it.",
  ].join("\n");
}
