// A profile's `permissions` as OpenCode's rules, of which the last that matches wins.

const allowed = (...commands) => Object.fromEntries(commands.map((command) => [`${command} *`, "allow"]));

const LEVELS = {
  ask: { edit: { "*": "ask" }, bash: { "*": "ask" }, webfetch: "ask" },
  edit: { edit: { "*": "allow" }, bash: { "*": "ask" }, webfetch: "ask" },
  full: { question: "deny" }, // The rest is --auto.
};

// OpenCode's patterns have no escape. `?` stands for one character, which is as near to a literal `*` as they come.
const exactly = (commands) => Object.fromEntries(commands.map((command) => [command.replaceAll("*", "?"), "allow"]));

const asRules = (value) => (typeof value === "string" ? { "*": value } : (value ?? {}));

// The level replaces the user's general rule for a tool. Their rules for particular commands and paths
// still come after it, and a tool that they deny stays denied.
function withLevel(permission, level, shared = {}) {
  const merged = { ...asRules(permission) };
  for (const [tool, rules] of Object.entries(level)) {
    const { "*": general, ...particular } = asRules(merged[tool]);
    if ((general ?? merged["*"] ?? asRules(shared[tool])["*"] ?? shared["*"]) === "deny") continue;
    delete merged[tool];
    // Some tools take no patterns, and OpenCode exits if they are given any.
    merged[tool] = typeof rules === "string" ? rules : { ...(general && { "*": general }), ...rules, ...particular };
  }
  // A key of its own that matches only `bash`, so that it comes last and moves none of the user's rules.
  return { ...merged, "bash*": allowed("overseer") };
}

// Changes the loaded settings, in memory only.
export function applyPermissions(config, name, verify = [], git = []) {
  const level = { ...LEVELS[name] };
  if (name === "edit") level.bash = { ...level.bash, ...allowed(...git.map((verb) => `git ${verb}`)), ...exactly(verify) };
  const shared = asRules(config.permission);
  config.permission = withLevel(shared, level);
  // An agent's own rules come after the shared ones, so only the tools that they name need the level again.
  for (const agent of Object.values(config.agent ?? {})) {
    const own = asRules(agent.permission);
    if (agent.mode === "subagent" || !Object.keys(own).length) continue;
    const merged = Object.entries(withLevel(own, level, shared));
    agent.permission = Object.fromEntries(merged.filter(([tool]) => tool in own || "*" in own || tool === "bash*"));
  }
}
