// Pi's courier: an extension that is loaded for one launch.
import fs from "node:fs";
import { mayPass, reviveEyes, run, signal, take } from "./courier.mjs";

export default function (pi) {
  const guide = fs.readFileSync(`${run}/instructions.md`, "utf8");
  let timers = [];
  let offered; // Handed to Pi, which has not begun its turn yet.
  let unanswered = false; // One of our messages began this turn, and the model has not answered.
  let status, failure;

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
    timers = [setInterval(() => deliver(ctx), 100), setInterval(reviveEyes, 5000)];
  });
  pi.on("session_shutdown", () => timers.forEach(clearInterval));

  pi.on("before_agent_start", (event) => {
    unanswered = Boolean(offered && event.prompt.includes(offered.id));
    if (unanswered) signal("accepted", { message: offered.id });
    else signal("working");
    offered = status = failure = undefined;
    // Not --append-system-prompt, which would displace the user's own APPEND_SYSTEM.md.
    return { systemPrompt: `${event.systemPrompt}\n\n${guide}` };
  });

  // A 200 is no proof: some providers report their error inside the stream.
  pi.on("message_update", ({ assistantMessageEvent }) => {
    if (assistantMessageEvent.type.endsWith("_delta")) answered();
  });
  pi.on("after_provider_response", (event) => void (status = event.status));
  pi.on("message_end", ({ message }) => {
    if (message.role !== "assistant") return;
    const detail = message.errorMessage || "the model failed";
    failure = message.stopReason === "error" ? { detail, retry: mayPass(status, detail) } : undefined;
    status = undefined;
    if (!failure && message.stopReason !== "aborted") answered();
  });
  // Not agent_end, which also comes between Pi's own retries.
  pi.on("agent_settled", ({ aborted }) => {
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
