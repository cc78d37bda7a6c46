// Keeps the page current, sends its forms, and holds the comments on a diff. It writes no text as markup.
const $ = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const make = (tag, fields) => Object.assign(document.createElement(tag), fields);
const verdict = $("#verdict");

// Updates. Whatever the server renders as before stays the same node, and so does whatever holds typed text.

const rendered = new WeakMap();
const remember = (node) => [node, ...all("[data-live] > *", node)].forEach((each) => rendered.set(each, each.outerHTML));
const holdsText = (node) => all("textarea", node).some((each) => each.value);
const isTyping = () => !verdict && document.activeElement?.matches("textarea") && document.activeElement.value;
const isAtEnd = (log) => log.scrollHeight - log.scrollTop - log.clientHeight < 20;

function patch(region, fresh) {
  const key = (node, place) => node.id || `${node.tagName} ${place}`;
  const old = new Map([...region.children].map((node, place) => [key(node, place), node]));
  const wanted = [...fresh.children].map((node, place) => {
    const known = old.get(key(node, place));
    old.delete(key(node, place));
    if (known?.hasAttribute("data-live")) return patch(known, node), known;
    if (known && (rendered.get(known) === node.outerHTML || holdsText(known))) return known;
    remember(node);
    if (!known?.matches(".log")) return node;
    const follows = isAtEnd(known);
    rendered.set(known, node.outerHTML);
    known.replaceChildren(...node.children);
    if (follows) known.scrollTop = known.scrollHeight;
    return known;
  });
  for (const node of old.values()) if (holdsText(node)) node.classList.add("gone"), wanted.push(node);
  for (const node of [...region.children]) if (!wanted.includes(node)) node.remove();
  wanted.forEach((node, place) => {
    if (region.children[place] === node) return;
    region.insertBefore(node, region.children[place] ?? null);
    all(".log", node).forEach((log) => (log.scrollTop = log.scrollHeight));
  });
}

let isDue = false;
let isReading = false;

async function refresh() {
  isDue = true;
  if (isReading || isTyping() || document.hidden) return;
  [isDue, isReading] = [false, true];
  try {
    const reply = await fetch($("[data-source]")?.dataset.source ?? location.href);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (isTyping()) isDue = true;
    else if (reply.ok) {
      for (const region of all("[data-live]:not([data-live] *)")) patch(region, page.getElementById(region.id));
      document.title = page.title || document.title;
      if (verdict) all("button[value]", verdict).forEach((button) => (button.disabled = Boolean($("[data-outdated]"))));
    }
  } catch {
    $("#lost").hidden = false;
  }
  isReading = false;
  if (isDue && !isTyping()) refresh();
}

let events, silence;

function listen() {
  events?.close();
  if (document.hidden) return; // A browser keeps only six connections to a host.
  const lost = (after) => {
    clearTimeout(silence);
    silence = setTimeout(() => (($("#lost").hidden = false), listen()), after);
  };
  events = new EventSource("events");
  events.onerror = () => lost(900);
  events.onmessage = ({ data }) => {
    $("#lost").hidden = true;
    lost(45_000);
    if (data === "changed") refresh();
  };
}

all("[data-live]").forEach(remember);
all(".log").forEach((log) => (log.scrollTop = log.scrollHeight));
document.addEventListener("visibilitychange", listen);
for (const name of ["focusout", "input"]) document.addEventListener(name, () => isDue && setTimeout(refresh, 300));
listen();

// Comments. They are kept by task, so they outlive a reload and a new head.

const storage = verdict && `comments ${verdict.dataset.root} ${verdict.dataset.task}`;
let comments = JSON.parse((verdict && sessionStorage.getItem(storage)) || "[]");
const placeOf = (comment) => comment.path + (comment.number ? `:${comment.number}` : "");
let dropsComments = false;

function keep() {
  const written = comments.filter((each) => each.text.trim());
  sessionStorage.setItem(storage, JSON.stringify(written));
  $("[value=reject]", verdict).textContent = `Reject${written.length ? ` with ${written.length} comment${written.length > 1 ? "s" : ""}` : ""}`;
  dropsComments = false;
}

function editor(comment, line) {
  const label = make("label", { className: "comment", textContent: `Comment on ${placeOf(comment)}` });
  const field = label.appendChild(make("textarea", { value: comment.text, rows: 2 }));
  field.oninput = () => ((comment.text = field.value), keep());
  field.addEventListener("keydown", ({ key }) => key === "Escape" && line?.closest(".diff").focus({ preventScroll: true }));
  field.onblur = () => {
    if (field.value.trim()) return;
    comments = comments.filter((each) => each !== comment);
    setTimeout(() => label.remove(), 200); // Not under a click that is on its way.
  };
  return label;
}

function commentOn(line) {
  if (!line.nextElementSibling?.matches(".comment")) {
    const [kind, number] = [line.classList[0], Number(line.dataset.n)];
    const path = line.closest(".file").dataset.path;
    const comment = { head: verdict.dataset.head, path, kind, number, code: line.textContent.slice(1), text: "" };
    comments.push(comment);
    line.after(editor(comment, line));
  }
  $("textarea", line.nextElementSibling).focus();
}

function choose(line) {
  $(".chosen")?.classList.remove("chosen");
  line.classList.add("chosen");
  line.scrollIntoView({ block: "nearest" });
}

if (verdict) {
  $("#comments").append(...comments.map((comment) => editor(comment)));
  keep();
  document.addEventListener("click", ({ target }) => {
    if (target.matches(".diff [data-n]") && !String(getSelection())) choose(target), commentOn(target);
  });
  document.addEventListener("keydown", (event) => {
    if (!event.target.matches(".diff") || event.ctrlKey || event.metaKey || event.altKey) return;
    const lines = all("[data-n]", event.target);
    const at = lines.indexOf($(".chosen"));
    const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[event.key];
    if (step && lines[at + step]) choose(lines[at + step]);
    else if (["Enter", "c"].includes(event.key) && lines.length) commentOn(lines[Math.max(at, 0)]);
    else return;
    event.preventDefault();
  });
}

// Forms.

function tell(form, ok, text) {
  Object.assign($("output", form), { className: ok ? "" : "refused", textContent: text });
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.fill) Object.assign($("textarea", target.form), { value: target.dataset.fill }).focus();
});
document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey) && target.form?.dataset.do) target.form.requestSubmit();
});
document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const action = { do: event.submitter?.value, ...form.dataset, text: form.elements.text.value };
  action.comments = form === verdict ? comments.filter((each) => each.text.trim()) : [];
  if (action.do === "approve" && (action.comments.length || action.text.trim()) && !dropsComments) {
    dropsComments = true;
    return tell(form, false, "An approval sends none of what you wrote. Reject to send it, or approve again to drop it.");
  }
  const buttons = all("button", form);
  buttons.forEach((button) => (button.disabled = true));
  let outcome = { ok: false, text: "No answer came, so it may not have been sent. Your text is kept." };
  try {
    outcome = await (await fetch("act", { method: "POST", body: JSON.stringify(action) })).json();
  } catch {}
  buttons.forEach((button) => (button.disabled = false));
  tell(form, outcome.ok, outcome.text);
  if (!outcome.ok) return;
  form.reset();
  if (form !== verdict) return refresh();
  sessionStorage.removeItem(storage);
  location.assign("./");
});
