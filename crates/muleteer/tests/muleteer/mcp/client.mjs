// Drives `muleteer mcp` with the official client, and prints what it saw as lines of JSON.
// Arguments: the folder that holds the client's package, and the program.
import { createRequire } from "node:module";

const [modules, command] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

const say = (what) => console.log(JSON.stringify(what));
const patient = { timeout: 600_000 };

const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args: ["mcp"], env: process.env }), patient);
say({ server: client.getServerVersion(), tools: (await client.listTools(undefined, patient)).tools });

const call = (name, args) =>
  client.callTool({ name, arguments: args }, undefined, { ...patient, onprogress: (progress) => say({ progress }) });
const { run } = (await call("run", { workflow: "w", args: { word: "whole" } })).structuredContent;
say({ ended: await call("wait", { run, timeout: 600 }) });
await client.close();
