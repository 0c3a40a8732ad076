/** Calling the tools of `muleteer mcp`, with a server for each call. pi offers extensions no client. */

import type { Binary, Fault } from "./binary.ts";
import { Refusal } from "./binary.ts";

const PROTOCOL = "2025-06-18";
const LONGEST_WAIT_SECONDS = 600;

export interface Route {
  runner?: string | null;
  model: string;
  thinking?: string | null;
}

/** What the tools answer about a run. */
export interface Run {
  run: string;
  status: "running" | "ok" | "partial" | "failed" | "paused" | "interrupted";
  result?: unknown;
  next_offset?: number;
  error?: Fault;
  steps?: { route?: Route; error?: Fault }[];
  changes?: { files?: { path: string; approximate?: boolean }[]; files_omitted?: number; overwritten?: string[] };
  routing?: { status: string; group?: string; requested_group?: string };
}

interface Options {
  /** pi's own route, which a child inherits. */
  caller?: (Route & { signed_in: boolean }) | undefined;
  signal?: AbortSignal | undefined;
  onProgress?: (line: string) => void;
}

interface Message {
  id?: "hello" | "call";
  params?: { message?: string };
  result?: { isError?: boolean; structuredContent: Run };
  error?: { message: string };
}

export async function callTool(
  binary: Binary,
  cwd: string,
  name: string,
  args: object,
  { caller, signal, onProgress }: Options = {},
): Promise<Run> {
  const server = await binary.start(cwd, ["mcp"], signal);
  const send = (message: object) => server.stdin.write(`${encode({ jsonrpc: "2.0", ...message })}\n`);
  let complaint = "";
  server.stderr.on("data", (chunk) => {
    complaint += chunk;
  });
  try {
    const clientInfo = { name: "muleteer-pi", version: "1" };
    send({ id: "hello", method: "initialize", params: { protocolVersion: PROTOCOL, capabilities: {}, clientInfo } });
    for await (const { id, params, result, error } of messages(server.stdout.setEncoding("utf8"))) {
      if (error) throw new Error(error.message);
      if (id === "hello") {
        const _meta = { progressToken: 1, "muleteer/caller": caller };
        send({ method: "notifications/initialized" });
        send({ id: "call", method: "tools/call", params: { name, arguments: args, _meta } });
      } else if (result) {
        const answer = result.structuredContent;
        if (result.isError && answer.error) throw new Refusal(answer.error);
        return answer;
      } else if (params?.message && !binary.isClosed) {
        onProgress?.(params.message);
      }
    }
    throw new Error(complaint.trim() || "Muleteer ended before it answered");
  } finally {
    server.stdin.end();
  }
}

/** Waits for the end of a run, however long it takes. */
export async function awaitEnd(binary: Binary, cwd: string, run: string, options: Options): Promise<Run> {
  for (;;) {
    const answer = await callTool(binary, cwd, "wait", { run, timeout: LONGEST_WAIT_SECONDS }, options);
    if (answer.status !== "running") return answer;
  }
}

/** Half a surrogate pair is not JSON to the server, which then could not tell whom to answer. */
function encode(message: object): string {
  return JSON.stringify(message, (_, value) => (typeof value === "string" ? value.toWellFormed() : value));
}

/** Node's `readline` would also split at U+2028, which JSON leaves inside strings. */
async function* messages(output: AsyncIterable<string>): AsyncGenerator<Message> {
  let rest = "";
  for await (const chunk of output) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) yield JSON.parse(line);
  }
}
