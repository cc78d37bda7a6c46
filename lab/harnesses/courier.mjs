// The agent's side of a run, for couriers written in JavaScript.
import { spawn } from "node:child_process";
import fs from "node:fs";

export const run = process.env.OVERSEER_RUN;

// A deleted run folder must not take the agent down with it.
function quietly(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

function redact(text) {
  for (const [name, value] of Object.entries(process.env)) {
    if (value.length >= 8 && /KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL/i.test(name)) text = text.split(value).join(`$${name}`);
  }
  return text;
}

// Signals that a full disk refused wait here: an agent whose `idle` was lost would never be woken again.
const unwritten = [];

function flush(start) {
  try {
    for (; unwritten.length; unwritten.shift(), start = "") fs.appendFileSync(`${run}/signals.jsonl`, start + unwritten[0]);
  } catch (error) {
    if (["ENOSPC", "EDQUOT"].includes(error.code)) setTimeout(flush, 500, "\n").unref(); // A line may have been cut.
    else unwritten.length = 0;
  }
}

export function signal(event, fields = {}) {
  const detail = fields.detail && redact(fields.detail);
  if (unwritten.push(JSON.stringify({ event, ...fields, detail }) + "\n") === 1) flush("");
}

let emptyAt; // Opening a folder is a file event for the eyes, so an inbox known to be empty is only stat'ed.

// The oldest message in the inbox, which is then ours alone to deliver.
export function take() {
  return quietly(() => {
    const changed = fs.statSync(`${run}/inbox`).mtimeMs;
    if (changed === emptyAt) return undefined;
    const settled = Math.abs(Date.now() - changed) > 2000; // Any later change will leave another mtime.
    const [name] = fs.readdirSync(`${run}/inbox`).sort();
    if (!name && settled) emptyAt = changed;
    if (!name) return undefined;
    const text = fs.readFileSync(`${run}/inbox/${name}`, "utf8");
    fs.unlinkSync(`${run}/inbox/${name}`);
    return { id: name.replace(/\.txt$/, ""), text };
  });
}

const PASSING =
  /\b(408|429|5\d\d)\b|(rate|usage).?limit|too many requests|overloaded|unavailable|server.?error|timed? ?out|connect|network|fetch failed|socket|terminated/i;

// Whether a failed turn is a limit or an outage, which may pass by itself.
export function mayPass(status, detail) {
  if (/insufficient_quota|credit balance|billing/i.test(detail)) return false;
  if (status >= 400) return status === 408 || status === 429 || status >= 500 || /usage.?limit/i.test(detail);
  return PASSING.test(detail);
}

let lastRevival = 0;

// Call it every few seconds. Eyes that were stopped on purpose leave no pid file.
export function reviveEyes() {
  const pid = Number(quietly(() => fs.readFileSync(process.env.OVERSEER_EYES_PID_FILE, "utf8")));
  if (!pid || quietly(() => process.kill(pid, 0)) || Date.now() - lastRevival < 60_000) return;
  lastRevival = Date.now();
  spawn("overseer", ["eyes", "start"], { stdio: "ignore" }).on("error", () => {}).unref();
}
