// Gives pi a step's tools and history. Muleteer runs every call; this only fetches the results.
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { json } from "node:stream/consumers";

const { server, system, history, body } = JSON.parse(readFileSync("step.json", "utf8"));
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
    pi.on("before_provider_request", ({ payload: { input } }) => ({
      ...body,
      input: [...body.input, ...input.slice(input.findIndex(isPrompt) + 1)],
    }));
  }

  pi.on("after_provider_response", async ({ status, headers }) => {
    await ask("muleteer/responded", { response: [status, Object.entries(headers)] });
  });

  pi.on("cache_warming_decision", () => ({ action: "stop" }));
}
