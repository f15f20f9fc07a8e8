#!/usr/bin/env node
// Starts Codex for its ACP bridge, which is told to run this in Codex's place.
//
// Dispatch needs Codex to ask before every command, and to leave confinement to Dispatch's sandbox. Codex can do that, but
// none of the bridge's modes combines the two. So the bridge runs in its mode without a sandbox, and this changes
// the approval policy in each of its requests. It also adds Dispatch's settings to Codex's command line.

const { spawn } = require("node:child_process");
const { readFileSync } = require("node:fs");
const { createRequire } = require("node:module");
const { createInterface } = require("node:readline");

/**
 * Returns one of the bridge's JSON-RPC messages as Codex is to get it.
 * @param {string} line
 * @returns {string}
 */
function adapt(line) {
  if (line.trim() === "") return line;
  const message = JSON.parse(line);
  if (message.params?.approvalPolicy !== undefined) message.params.approvalPolicy = "untrusted";
  // The bridge would spend model calls on a title, in a thread of its own. Codex refuses this method, and the bridge does without.
  if (message.method === "thread/start" && message.params.ephemeral) message.method = "dispatch/noTitle";
  return JSON.stringify(message);
}

/** WHOLE_OUTPUT starts a piece of output that replaces those before it. calls.go has the same marker. */
const WHOLE_OUTPUT = "\u0000whole\u0000";
/** @type {Set<string>} The ids of the commands whose output has come in pieces. */
const streamed = new Set();

/**
 * Returns the lines that the bridge is to get for one of Codex's. The pieces of a command's output lack what it wrote in
 * its first moments, and the bridge passes on nothing else. So the whole output is sent as one more piece at the end.
 * @param {string} line
 * @returns {string[]}
 */
function withWholeOutput(line) {
  if (!line.includes("commandExecution")) return [line];
  const { method, params } = JSON.parse(line);
  const pieceMethod = "item/commandExecution/outputDelta";
  if (method === pieceMethod) streamed.add(params.itemId);
  if (method !== "item/completed" || !streamed.delete(params.item.id) || !params.item.aggregatedOutput) return [line];
  const { threadId, turnId, item } = params;
  const whole = { method: pieceMethod, params: { threadId, turnId, itemId: item.id, delta: WHOLE_OUTPUT + item.aggregatedOutput } };
  return [JSON.stringify(whole), line];
}

const codexScript = createRequire(process.env.DISPATCH_CODEX_BRIDGE).resolve("@openai/codex/bin/codex.js");
/** @type {string[]} */
const settings = JSON.parse(readFileSync(process.env.DISPATCH_CODEX_ARGS, "utf8"));
const codex = spawn(process.execPath, [codexScript, ...process.argv.slice(2), ...settings], { stdio: ["pipe", "pipe", "inherit"] });

createInterface({ input: process.stdin, crlfDelay: Infinity })
  .on("line", (line) => codex.stdin.write(`${adapt(line)}\n`))
  .on("close", () => codex.stdin.end());
createInterface({ input: codex.stdout, crlfDelay: Infinity }).on("line", (line) => process.stdout.write(`${withWholeOutput(line).join("\n")}\n`));
codex.stdin.on("error", () => {}); // Codex has exited, which the next line reports.
codex.on("close", (status) => process.stdout.write("", () => process.exit(status ?? 1)));
process.on("SIGTERM", () => codex.kill("SIGTERM"));
