// Pi's courier: an extension that is loaded for one launch.
import fs from "node:fs";
import { asCommand, mayPass, note, requested, resetTime, reviveEyes, run, signal, take, takeMidway } from "./courier.mjs";
import { applyPermissions } from "./pi_permissions.mjs";

export default function (pi) {
  applyPermissions(pi);
  const guide = fs.readFileSync(`${run}/instructions.md`, "utf8");
  let timers = [];
  let offered; // Handed to Pi, which has not begun its turn yet.
  let unanswered = false; // One of our messages began this turn, and the model has not answered.
  let response, failure;
  const steering = new Set(); // The ids of the messages that Pi is to give the model after this tool call.
  let compacting = false;
  let counted = 0; // How many of the session's entries have been searched for usage.
  let leaf; // The newest entry at that time.

  // From the entries, since compaction, cache warming and an extension's subagents fire no message_end.
  function countUsage(ctx) {
    if (leaf === ctx.sessionManager.getLeafId()) return;
    leaf = ctx.sessionManager.getLeafId();
    const entries = ctx.sessionManager.getEntries();
    for (const entry of entries.slice(counted)) {
      const { usage, role, stopReason, provider = ctx.model?.provider, model = ctx.model?.id, responseModel } = entry.message ?? entry;
      const tokens = usage && usage.input + usage.output + usage.cacheRead + usage.cacheWrite;
      if (tokens || (usage && !["error", "aborted"].includes(stopReason))) {
        signal("usage", {
          id: `${ctx.sessionManager.getSessionId()}:${entry.id}`,
          model: `${provider}/${responseModel ?? model}`,
          input: usage.input,
          output: usage.output,
          cache_read: usage.cacheRead,
          cache_write: usage.cacheWrite,
          usd: usage.cost?.total || undefined, // Pi says 0 for a model that it has no price for.
          ...(role === "assistant" && tokens ? { context: tokens, context_limit: ctx.model?.contextWindow } : {}),
        });
      }
      if (entry.type === "compaction") signal("context", { context: null });
    }
    counted = entries.length;
  }

  function compact(ctx) {
    const finish = () => {
      compacting = false;
      countUsage(ctx);
      if (ctx.isIdle()) signal("idle");
    };
    compacting = true;
    signal("accepted");
    ctx.compact({ onComplete: finish, onError: finish });
  }

  function tick(ctx) {
    countUsage(ctx);
    if (requested("interrupt") && !ctx.isIdle()) ctx.abort();
    // Compacting would abort a turn.
    if (requested("compact") && !compacting && !offered && ctx.isIdle() && !ctx.hasPendingMessages()) compact(ctx);
    if (!compacting) deliver(ctx);
  }

  function deliver(ctx) {
    // Pi silently drops what it is sent while busy, and Esc moves a queued message into the editor.
    if (!ctx.isIdle() || ctx.hasPendingMessages() || (offered && Date.now() - offered.at < 30_000)) return;
    const message = take();
    if (!message) return;
    if (!ctx.model || !ctx.modelRegistry.hasConfiguredAuth(ctx.model)) {
      // Pi would swallow the message without a word.
      const model = ctx.model?.provider && ctx.model.provider !== "unknown" ? `${ctx.model.provider}/${ctx.model.id}` : "any model";
      return signal("error", { message: message.id, detail: `Pi has no API key or login for ${model}` });
    }
    offered = { ...message, at: Date.now() };
    pi.sendUserMessage(message.text);
  }

  function answered() {
    if (unanswered) signal("working");
    unanswered = false;
  }

  pi.on("session_start", (_, ctx) => {
    const resumed = ctx.sessionManager.getEntries().some((entry) => entry.type === "message");
    signal("session", { id: ctx.sessionManager.getSessionId(), resumed });
    signal("ready");
    counted = ctx.sessionManager.getEntries().length; // A resumed conversation's past was counted by its own run.
    timers = [setInterval(() => tick(ctx), 100), setInterval(reviveEyes, 5000)];
  });
  pi.on("session_shutdown", (_, ctx) => {
    timers.forEach(clearInterval);
    countUsage(ctx);
  });

  pi.on("before_agent_start", (event) => {
    unanswered = Boolean(offered && event.prompt.includes(offered.id));
    if (unanswered) signal("accepted", { message: offered.id });
    else signal("working");
    offered = response = failure = undefined;
    // Not --append-system-prompt, which would displace the user's own APPEND_SYSTEM.md.
    return { systemPrompt: `${event.systemPrompt}\n\n${guide}` };
  });

  pi.on("tool_execution_end", () => {
    const message = takeMidway();
    if (!message) return;
    steering.add(message.id);
    pi.sendUserMessage(message.text, { deliverAs: "steer" });
  });
  pi.on("message_end", ({ message: { role, content = [] } }) => {
    const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
    for (const { type, text, name, arguments: input } of parts) {
      const kind = { user: "typed", assistant: "said", toolResult: "result" }[role];
      if (type === "toolCall") note("command", asCommand(name, input));
      else if (type === "text" && kind) note(kind, text);
      for (const id of role === "user" ? steering : []) {
        if (!text?.includes(id)) continue;
        steering.delete(id);
        signal("accepted", { message: id });
        unanswered = true;
      }
    }
  });

  // A 200 is no proof: some providers report their error inside the stream.
  pi.on("message_update", ({ assistantMessageEvent }) => {
    if (assistantMessageEvent.type.endsWith("_delta")) answered();
  });
  pi.on("after_provider_response", (event) => void (response = event));
  pi.on("message_end", ({ message }) => {
    if (message.role !== "assistant") return;
    const detail = message.errorMessage || "the model failed";
    failure = message.stopReason === "error" ? { detail, retry: mayPass(response?.status, detail) } : undefined;
    if (failure?.retry && !(response?.status >= 500)) failure.retry_at = resetTime(response?.headers, detail);
    response = undefined;
    if (!failure && message.stopReason !== "aborted") answered();
  });
  // Not agent_end, which also comes between Pi's own retries.
  pi.on("agent_settled", ({ aborted }, ctx) => {
    countUsage(ctx);
    if (failure && !aborted) signal("error", failure);
    else signal("idle");
    unanswered = false;
    failure = undefined;
  });

  pi.on("ui_prompt_start", ({ title, kind }) => signal("blocked", { detail: title || kind }));
  pi.on("ui_prompt_end", (_, ctx) => {
    if (unanswered) signal("accepted");
    else if (ctx.isIdle() && !offered) signal("idle");
    else signal("working");
  });
}
