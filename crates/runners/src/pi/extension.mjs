// Gives pi a step's tools and history. Muleteer runs every call; this only fetches the results.
import { subscribe } from "node:diagnostics_channel";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { json } from "node:stream/consumers";

const ALIVE_INTERVAL_MS = 250;

const { server, system, history, body, dialect } = JSON.parse(readFileSync("step.json", "utf8"));
const headers = {
  authorization: `Bearer ${process.env.MULETEER_TOOLS_TOKEN}`,
  "content-type": "application/json",
};

// pi carries on after a handler throws, so any failure ends the process instead.
async function ask(method, params, isSound = () => true) {
  try {
    const response = await new Promise((resolve, reject) => {
      request(server, { method: "POST", headers, agent: false }, resolve)
        .on("error", reject)
        .end(JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }));
    });
    const { result } = await json(response);
    if (result && isSound(result)) return result;
    throw new Error("the answer is garbled");
  } catch (error) {
    console.error(`could not reach Muleteer's tools: ${error.message}`);
    process.exit(1);
  }
}

export default async function (pi) {
  const { tools } = await ask("tools/list", {}, (result) => Array.isArray(result.tools));
  for (const { name, description, inputSchema } of tools) {
    const execute = async () => ({ content: [], details: {} });
    pi.registerTool({ name, label: name, description, parameters: inputSchema, execute });
  }

  // Results are filled in here, because pi never executes a call whose arguments it dislikes.
  pi.on("message_end", async ({ message }) => {
    if (message.role !== "toolResult") return;
    const call = { name: message.toolName, _meta: { "claudecode/toolUseId": message.toolCallId } };
    const { content, isError } = await ask("tools/call", call, (result) => Array.isArray(result.content));
    return { message: { ...message, content, isError } };
  });

  pi.on("before_agent_start", () => ({ systemPrompt: system }));

  // The history takes the place of pi's prompt, so nothing in it is ever read as a command.
  const isPrompt = (message) => message.role === "user";
  if (history) {
    pi.on("context", ({ messages }) => ({
      messages: messages.toSpliced(messages.findIndex(isPrompt), 1, ...history),
    }));
  } else {
    // On Responses the history comes as a request, which keeps its reasoning. pi adds its own turns.
    pi.on("before_provider_request", ({ payload: { input, max_output_tokens: room = Infinity } }) => ({
      ...body,
      // pi lowers its limit as the window fills.
      max_output_tokens: body.max_output_tokens && Math.min(body.max_output_tokens, room),
      input: [...body.input, ...input.slice(input.findIndex(isPrompt) + 1)],
    }));
  }

  pi.on("before_provider_request", ({ payload }) => {
    if (dialect.displaysUnaskedThinking) payload.thinking ??= { type: "adaptive", display: "summarized" };
    if (dialect.refusesDisplay) delete payload.thinking?.display;
    // On Messages pi keeps only a schema's properties, which loses its description and its `$defs`.
    for (const sent of payload.tools ?? []) {
      const tool = tools.find(({ name }) => name === sent.name);
      if (tool && sent.input_schema && !sent.strict) sent.input_schema = { ...sent.input_schema, ...tool.inputSchema };
    }
    const turns = payload.messages?.filter((message) => message.role === "assistant") ?? [];
    const hasReasoned = turns.some((turn) => turn.reasoning_content);
    for (const turn of turns) {
      if (dialect.needsReasoning || (hasReasoned && turn.tool_calls)) turn.reasoning_content ||= turn.reasoning ?? " ";
    }
    return payload;
  });

  // pi drops a provider's keep-alives, so they are seen in its HTTP client. A growing reply needs no report.
  let reported = performance.now();
  pi.on("message_update", () => {
    reported = performance.now();
  });
  subscribe("undici:request:bodyChunkReceived", () => {
    if (performance.now() - reported < ALIVE_INTERVAL_MS) return;
    reported = performance.now();
    ask("muleteer/alive", {});
  });

  // pi itself reads a bill only from a provider that it knows as OpenRouter.
  pi.on("provider_stream_event", async ({ data }) => {
    const usage = data?.usage ?? (data?.message ?? data?.response ?? data?.choices?.[0])?.usage;
    if (Object.keys(usage ?? {}).some((key) => key.startsWith("cost"))) await ask("muleteer/usage", { usage });
  });

  pi.on("after_provider_response", async ({ status, headers }) => {
    reported = performance.now();
    await ask("muleteer/responded", { response: [status, Object.entries(headers)] });
  });

  pi.on("cache_warming_decision", () => ({ action: "stop" }));
}
