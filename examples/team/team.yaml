# A small team. See what it would change, then apply it:
#
#   dispatch apply -f examples/team/team.yaml --dry-run
#   dispatch apply -f examples/team/team.yaml
#
# docs/team.md lists every key. With no "name", this is the default workspace.

# Every agent is told this.
brief: |
  We ship small changes, each with a test.
  Say what you checked, and what you did not.

# Who gets a message that mentions nobody.
defaultAgent: Dev

# Each space gets its own worktree of these. Paths start at this file's folder.
# repos:
#   - ~/code/shop
#   - name: docs
#     location: git@github.com:example/shop-docs.git
#     ref: main

# A SKILL.md, its folder, a folder of such folders, or the skill itself.
skills:
  - skills
  - name: release-notes
    description: Write release notes from the commits since the last tag.
    body: |
      Read the commits since the last tag.
      List what a user would notice, breaking changes first.

# Dollars a month, for each agent that names the policy. Without "enforce", passing it only records an incident.
budgets:
  - name: standard
    monthly: 200
    softPercent: 75
    enforce: true

agents:
  - name: Lead
    role: tech lead
    persona: |
      You split work into steps that can be checked one by one.
      You ask before you widen a task.
    skills: [release-notes]

  - name: Dev
    role: developer
    reportsTo: Lead
    persona: You make the smallest change that solves the problem, and run the tests.
    skills: [fix-a-bug]
    budget: standard
    # Without these, the agent runs on the server's default adapter and model.
    # adapter: claude
    # model: anthropic/NAME

  - name: Reviewer
    role: code reviewer
    reportsTo: Lead
    persona: You look for faults that a user would meet. You leave style to the linter.
    skills: [review-diff]
    silence: 20m
    monthlyBudget: 50
    # An agent's own rules beat the workspace's.
    rules:
      - deny: gitCommit
      - deny: gitPush

# allow, prompt or deny, for an effect class or the first words of a command.
rules:
  - deny: npm publish
  - prompt: terraform apply

# Edits the list of hosts that a sandbox can reach.
network:
  allow:
    - pkg.go.dev
    - "*.readthedocs.io"

adapters:
  builtin:
    env:
      TZ: UTC
      # A provider's key is never written here: $NAME is read from the server's environment.
      # ANTHROPIC_API_KEY: $TEAM_ANTHROPIC_KEY
