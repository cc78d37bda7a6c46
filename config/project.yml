# yaml-language-server: $schema=overseer.schema.json
# A project's .ace/overseer/config.yml. Every key is optional; durations are seconds.
start:
  scope: project                       # a plain `overseer start` here starts this project in tmux
  profile: overseer-default            # leave it out to take the lab's
  instructions: wfi://overseer/start   # or a file's path
  first_turn_timeout: 60

observe:
  remote:
    pull_requests:
      - {server: work, repo: team/api, number: 398}
      - https://github.com/team/api/pull/399

eyes:
  enabled: true
  interval: 15              # a full read, in case a file event was missed
  remote_interval: 30       # between reads of a forge
  settle: 0.3               # changes this close together join one wake
  max_wakes_per_hour: 60
  mute: []
  compact_at: 60            # compact an idle overseer whose context is this many percent full

work: {max_usd_per_task: 5, max_usd_per_day: 50}   # at list prices: see docs/guides/cost.md

intake: {server: work, label: overseer}   # `overseer intake` makes drafts of the issues with this label

roles:
  reviewer: {token_command: [pass, forge/reviewer]}   # its own forge account, read at each launch

ship:
  server: work              # none: merge into the local base branch
  repo: team/api            # leave it out to take origin's
  approval: captain         # captain (a case) | forge (another account)
  method: merge             # merge | squash | rebase
  require_checks: false     # whether the forge's CI must pass
  steps:                    # after the merge, in order, each once
    - {name: publish, command: [./release], secret: OTP}
    - {name: install, command: [./install], timeout: 600}
