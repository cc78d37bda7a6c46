// OpenCode's courier: a server plugin that is loaded for one launch. OpenCode calls every export.
import fs from "node:fs";
import { asCommand, mayPass, note, requested, resetTime, reviveEyes, run, signal, take, takeMidway } from "./courier.mjs";
import { applyPermissions } from "./opencode_permissions.mjs";

const wanted = JSON.parse(fs.readFileSync(`${run}/courier.json`, "utf8"));
const MESSAGE_ID = /\n(msg-\d+-[0-9a-f]+)\s*$/;
const LONGEST_RETRY_WAIT = 120_000;

// These outlive the plugin, which OpenCode makes anew whenever it reloads its settings.
let home; // The folder that it was launched in.
let session = wanted.resume; // The conversation last spoken in. Never a subagent's.
let begun = Boolean(session); // False until OpenCode has submitted the prompt in its arguments.
let choice; // The agent, model and variant of the last message, which a person may have changed.
const launchedAt = Date.now();
const counted = new Set(); // The messages whose usage has been signalled. OpenCode updates each several times.
const noted = new Set(); // The same for the parts of the conversation.

function notePart({ id, type, text, time, tool, state }) {
  const once = (kind, words) => noted.has(kind + id) || (noted.add(kind + id), note(kind, words));
  if (type === "text" && time?.end) once("said", text);
  if (type !== "tool" || state.status === "pending") return;
  once("command", asCommand(tool, state.input));
  if (state.status !== "running") once("result", state.output ?? state.error);
}

// An `opencode` that the agent itself runs inherits our variables, and must not take its messages.
function ownsRun() {
  const file = `${run}/courier.pid`;
  if (!fs.existsSync(file)) fs.writeFileSync(file, String(process.pid));
  return fs.readFileSync(file, "utf8") === String(process.pid);
}

export const Overseer = async ({ client, directory }) => {
  if (!ownsRun() || directory !== (home ??= directory)) return {};
  const dialogs = new Map();
  let config = {};
  let turn; // The one under way. Its `writing` is the id of the model's unfinished message.
  let holdUntil = 0; // OpenCode has a message whose turn has not begun.
  let shown; // The dialog that was last signalled.

  let providers; // With each model's limits. Asking for them while OpenCode loads its plugins would hang it.

  // In any session: a subagent's calls are in no total of its parent.
  function countUsage(info) {
    if (info.role !== "assistant" || !(info.time.completed >= launchedAt) || counted.has(info.id)) return;
    const { input, output, reasoning, cache } = info.tokens;
    const tokens = input + output + reasoning + cache.read + cache.write;
    if (info.error && !tokens) return;
    counted.add(info.id);
    const limit = providers?.find(({ id }) => id === info.providerID)?.models[info.modelID]?.limit?.context;
    signal("usage", {
      id: info.id,
      model: `${info.providerID}/${info.modelID}`,
      input,
      output: output + reasoning,
      cache_read: cache.read,
      cache_write: cache.write,
      usd: info.cost || undefined, // OpenCode says 0 for a model that it has no price for.
      ...(info.sessionID === session && tokens ? { context: tokens, context_limit: limit || undefined } : {}),
    });
    if (info.summary && info.sessionID === session) signal("context", { context: null });
  }

  function follow(id) {
    if (id !== session || !choice) signal("session", { id });
    session = id;
  }

  // Left alone, OpenCode swaps an unknown model for another, ignores an unknown variant, and reuses the
  // variant of some earlier launch.
  async function profileModel(message) {
    const [providerID, ...rest] = (wanted.model ?? `${message.model.providerID}/${message.model.modelID}`).split("/");
    const modelID = rest.join("/");
    const { data } = await client.config.providers({ throwOnError: true });
    const model = data.providers.find((provider) => provider.id === providerID)?.models[modelID];
    if (!model) throw new Error(`OpenCode has no model ${providerID}/${modelID}, or no key for it: see \`opencode models\``);
    const levels = Object.keys(model.variants ?? {});
    if (wanted.thinking && !levels.includes(wanted.thinking)) {
      throw new Error(`${providerID}/${modelID} has no thinking level '${wanted.thinking}': it has ${levels.join(", ") || "none"}`);
    }
    return { providerID, modelID, variant: wanted.thinking ?? config.agent?.[message.agent]?.variant };
  }

  async function received({ sessionID }, { message, parts }) {
    if (sessionID !== session && (await client.session.get({ path: { id: sessionID } })).data?.parentID) return;
    const id = parts.map((part) => part.text?.match(MESSAGE_ID)?.[1]).find(Boolean);
    if (sessionID !== session && turn) settle();
    follow(sessionID);
    note("typed", parts.map((part) => (part.synthetic ? "" : (part.text ?? ""))).join("\n"));
    begun = true;
    providers ??= (await client.config.providers()).data?.providers;
    try {
      if (id && !choice) message.model = await profileModel(message);
    } catch (error) {
      holdUntil = 0;
      signal("error", { message: id, detail: error.message });
      throw error;
    }
    const { variant, ...model } = message.model;
    choice = { agent: message.agent, model, variant };
    if (id) {
      turn = { ours: true, unanswered: true };
      holdUntil = 0;
      signal("accepted", { message: id });
    } else holdUntil = Math.max(holdUntil, Date.now() + 3000); // Another plugin's message may begin no turn.
  }

  function proceed() {
    if (turn) return void (turn.idleAt = undefined);
    turn = {};
    signal("working");
  }

  function settle() {
    if (turn.failure) signal("error", turn.failure);
    else signal("idle");
    turn = shown = undefined;
    dialogs.clear();
  }

  // OpenCode obeys any Retry-After, even one of days, and shows the cause only on its screen.
  function retrying({ attempt, next, message }) {
    const distant = next - Date.now() > LONGEST_RETRY_WAIT; // Only a Retry-After is that long.
    if (!turn.ours || !(distant || (turn.unanswered && attempt > 3))) return;
    turn.gaveUp = true;
    turn.failure = { detail: message, retry: mayPass(503, message), retry_at: distant ? Math.ceil(next / 1000) : undefined };
    client.session.abort({ path: { id: session } }).catch(() => {});
  }

  function failed({ name, data = {} }) {
    if (!turn || turn.gaveUp || name === "MessageAbortedError") return;
    const text = (data.message || name).split("\n")[0];
    const detail = data.statusCode ? `${data.statusCode}: ${text}` : text;
    const retry_at = data.statusCode === 429 ? resetTime(data.responseHeaders, data.responseBody) : undefined;
    turn.failure ??= { detail, retry: mayPass(data.statusCode, detail), retry_at };
    if (!turn.writing) turn.idleAt ??= Date.now(); // It failed before it was ever busy, so no idle follows.
  }

  // In any session: a subagent's dialog stops its parent too.
  function trackDialogs(type, about) {
    const open = (detail, from = 0) => dialogs.set(about.id, { detail, from, owner: about.sessionID });
    if (type === "permission.asked") {
      // With --auto the screen answers by itself, a moment later.
      const from = wanted.permissions === "full" ? Date.now() + 15_000 : 0;
      open(`Permission for ${about.permission}: ${about.patterns.join(", ")}`, from);
    } else if (type === "question.asked") {
      open(about.questions[0]?.question ?? "A question");
    } else if (/^(permission|question)\.(replied|rejected)$/.test(type)) {
      dialogs.delete(about.requestID);
    } else if (type === "session.idle") {
      for (const [id, { owner }] of dialogs) if (owner === about.sessionID) dialogs.delete(id);
    }
  }

  function trackTurn(type, { status, info, part, error }) {
    if (type === "session.status" && status.type !== "idle") proceed();
    if (!turn) return;
    if (type === "session.error") {
      failed(error ?? { name: "the turn failed" });
    } else if (type === "session.status") {
      if (status.type === "idle") turn.idleAt = Date.now();
      if (status.type === "retry") retrying(status);
    } else if (type === "message.updated" && info.role === "assistant") {
      if (!info.time.completed) turn.writing = info.id;
      else if (turn.writing === info.id) turn.writing = undefined;
    } else if (type === "message.part.updated" && part.messageID === turn.writing) {
      // Not step-start: some providers report their error inside the stream.
      if (!["text", "reasoning", "tool"].includes(part.type) || turn.idleAt || turn.gaveUp) return;
      if (turn.unanswered) signal("working");
      turn.unanswered = false;
      turn.failure = undefined; // An overflow is an error, after which OpenCode compacts and goes on.
    }
  }

  function heard({ type, properties: about = {} }) {
    trackDialogs(type, about);
    if (type === "message.updated") countUsage(about.info);
    if (type === "message.part.updated") notePart(about.part);
    if (type === "session.deleted" && about.info.id === session) {
      session = undefined;
      if (turn) settle();
    }
    if (session && (about.sessionID ?? about.info?.sessionID ?? about.part?.sessionID) === session) trackTurn(type, about);
  }

  async function deliver({ id, text }) {
    holdUntil = Date.now() + 30_000;
    try {
      if (!session) {
        follow((await client.session.create({ throwOnError: true })).data.id);
        await client.tui.publish({ body: { type: "tui.session.select", properties: { sessionID: session } } });
      }
      const body = { ...choice, parts: [{ type: "text", text }] };
      await client.session.promptAsync({ path: { id: session }, body, throwOnError: true });
    } catch (error) {
      holdUntil = 0;
      signal("error", { message: id, detail: `OpenCode refused the message: ${error.message ?? JSON.stringify(error)}` });
    }
  }

  function compact() {
    holdUntil = Infinity;
    const release = () => void (holdUntil = 0);
    client.session.summarize({ path: { id: session }, body: choice.model }).then(release, release);
  }

  function tick() {
    const now = Date.now();
    // After an error or Esc it says idle twice, and a message sent between the two would never be answered.
    if (turn?.idleAt && now - turn.idleAt > (turn.writing ? 10_000 : 300)) settle();
    const dialog = [...dialogs.values()].find(({ from }) => from <= now);
    if (dialog !== shown) {
      if (dialog) signal("blocked", { detail: dialog.detail });
      else signal(!turn ? "idle" : turn.unanswered ? "accepted" : "working");
      shown = dialog;
    }
    // What is sent while it is busy would steer the turn under way.
    const free = begun && !turn && !dialogs.size && now > holdUntil;
    if (requested("interrupt") && turn) client.session.abort({ path: { id: session } }).catch(() => {});
    if (requested("compact") && free && choice) return compact();
    const midway = turn?.writing && !turn.unanswered && !turn.idleAt && !dialogs.size && now > holdUntil;
    const message = free ? take() : midway && takeMidway();
    if (message) deliver(message);
  }

  if (begun) signal("ready");
  const timers = [setInterval(tick, 100), setInterval(reviveEyes, 5000)];
  return {
    config: async (loaded) => applyPermissions((config = loaded), wanted.permissions, wanted.verify, wanted.git),
    "chat.message": received,
    event: async ({ event }) => heard(event),
    dispose: async () => {
      timers.forEach(clearInterval);
      signal("unknown", { detail: "OpenCode is closing, or reloading its settings" });
    },
  };
};
