# yaml-language-server: $schema=overseer.schema.json
# ~/.ace/overseer/config.yml: defaults for every root.
profiles:
  overseer-default: {harness: pi, model: zai/glm-5.3-flash, thinking: high}
  local:
    harness: mine
    model: small
    env: {MY_AGENT_COLOR: never}
    env_file: ~/.config/my-agent/keys.env   # read at each launch; keep keys here, not in this file

harnesses:   # any other agent: see docs/guides/agents.md
  mine:
    command: [my-agent, --model, "{model}", --system, "{instructions}"]

sandbox:     # see docs/safety.md
  write: [~/.my-agent]   # where that agent keeps its login

notify:      # see docs/guides/unattended.md
  command: [~/bin/notify-me]   # gets JSON on standard input
  quiet_hours: {from: "22:00", to: "07:00", except: [dead]}
  ntfy: {url: "https://ntfy.example.test", topic: lab, token_env: NTFY_TOKEN, reply_topic: lab-replies, reply_token_env: NTFY_REPLY}

servers:     # allowed only in this file, so that a cloned repository cannot aim a token elsewhere
  work: {kind: gitea, url: "https://git.example.test", token_env: WORK_TOKEN}
