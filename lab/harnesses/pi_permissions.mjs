// A profile's `permissions` for Pi, which has no levels of its own. Overseer's rules judge each tool call.
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { run } from "./courier.mjs";

const KINDS = { bash: "execute", edit: "edit", write: "edit", read: "read", grep: "search", find: "search", ls: "read" };

export function applyPermissions(pi) {
  const { level, verify, judge } = JSON.parse(fs.readFileSync(`${run}/courier.json`, "utf8"));
  if (level !== "ask" && level !== "edit") return;
  pi.on("tool_call", async ({ toolName, input }, ctx) => {
    // Pi expands these two in a path, and the rules do not.
    const paths = typeof input.path === "string" && !/^[~@]/.test(input.path) ? [input.path] : [];
    const request = { kind: KINDS[toolName] ?? "other", title: toolName, command: input.command, paths };
    const judged = spawnSync(judge[0], judge.slice(1), { input: JSON.stringify({ level, request, verify }) });
    if (judged.status === 0 || (await ctx.ui.confirm(`Allow ${toolName}?`, input.command ?? input.path ?? ""))) return undefined;
    return { block: true, reason: "The Captain did not allow this." };
  });
}
