# yaml-language-server: $schema=lab.schema.json
# A lab's .ace/lab/config.yml. ACE's other keys are accepted and unused.
schema_version: 1
topology:
  projects:
    - id: api        # names the tmux session, and the project in commands
      path: ../api   # the top of a git repository; relative to the lab
    - {id: web, path: ~/code/web}
