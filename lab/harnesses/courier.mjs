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
  const at = event === "usage" ? Date.now() / 1000 : undefined; // It may be read much later.
  if (unwritten.push(JSON.stringify({ event, ...fields, detail, at }) + "\n") === 1) flush("");
}

let emptyAt; // An inbox that is known to be empty is only stat'ed, which costs less than a listing.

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

// A message that is not to wait for the end of the turn.
export function takeMidway() {
  return fs.existsSync(`${run}/steered`) ? take() : undefined;
}

const LONGEST = 40_000;

// Add to the conversation that `overseer logs` shows: `typed`, `said`, `command` or `result`.
export function note(kind, text) {
  const file = `${run}/conversation.jsonl`;
  if (!text?.trim() || !fs.existsSync(file) || (kind === "typed" && /msg-\d{6}-[0-9a-f]{8}/.test(text))) return;
  text = redact(text);
  const cut = text.length - LONGEST;
  if (cut > 0) text = `${text.slice(0, LONGEST / 2)}\n[${cut} characters are left out]\n${text.slice(-LONGEST / 2)}`;
  quietly(() => fs.appendFileSync(file, JSON.stringify({ kind, text }) + "\n"));
}

export function asCommand(tool, input) {
  return typeof input?.command === "string" ? input.command : `${tool} ${JSON.stringify(input)}`;
}

// Take the request `interrupt` or `compact`, if Overseer has made it. One that does not apply now is dropped.
export function requested(name) {
  return fs.existsSync(`${run}/${name}`) && quietly(() => fs.unlinkSync(`${run}/${name}`) ?? true);
}

// When a refusal says that its limit ends, in seconds since the epoch. Header names are in lower case.
export function resetTime(headers = {}, text = "") {
  const now = Date.now() / 1000;
  const times = [];
  for (const window of ["5h", "7d"]) {
    const header = (name) => headers[`anthropic-ratelimit-unified-${window}-${name}`];
    if (header("utilization") >= 1 || header("status") === "rejected") times.push(Number(header("reset")));
  }
  for (const window of ["primary", "secondary"]) {
    if (headers[`x-codex-${window}-used-percent`] >= 100) times.push(Number(headers[`x-codex-${window}-reset-at`]));
  }
  if (headers["anthropic-ratelimit-unified-status"] === "rejected") times.push(Number(headers["anthropic-ratelimit-unified-reset"]));
  times.push(now + Number(headers["retry-after"]) || Date.parse(headers["retry-after"]) / 1000);
  times.push(Number(text.match(/"resets_at":\s*(\d+)/)?.[1]));
  times.push(now + 60 * Number(text.match(/try again in ~?(\d+) min/i)?.[1]));
  const ahead = times.filter((time) => time > now);
  return ahead.length ? Math.ceil(Math.max(...ahead)) : undefined;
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
