version: "2"

run:
  allow-serial-runners: true
  build-tags: [real]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, forbidigo, gocritic, misspell, nolintlint, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path: ^internal/(control|store|testing)/|_test\.go$
  settings:
    forbidigo:
      forbid:
        - pattern: \.(AddRun|PutRun|UpdateRun)$
          msg: only the packages below internal/control may store a run
    nolintlint:
      require-explanation: true
      require-specific: true
    # The layers of docs/architecture.md. Each rule denies all of this module's packages, and then allows the ones that
    # its folder may import. An entry matches by prefix, or exactly if it ends in $. Tests may cross layers.
    depguard:
      rules:
        # Types and rules.
        core:
          list-mode: lax
          files: ["**/internal/core/**", "!$test"]
          deny: &ours
            - { pkg: github.com/dispatch/dispatch/, desc: "this layer may not import that one: see docs/architecture.md" }
          allow:
            - github.com/dispatch/dispatch/internal/core

        core-does-no-io:
          files: ["**/internal/core/**", "!$test"]
          deny:
            - { pkg: os, desc: &pure core does no I/O }
            - { pkg: net/rpc, desc: *pure }
            - { pkg: net/smtp, desc: *pure }
            - { pkg: syscall, desc: *pure }
            - { pkg: golang.org/x/sys, desc: *pure }
            - { pkg: io/ioutil, desc: *pure }
            - { pkg: log, desc: *pure }
            - { pkg: database/sql, desc: *pure }
            - { pkg: go.temporal.io/sdk, desc: *pure }

        # Three packages use the parsers and constants of net and net/http: for host names, and for a provider's status codes.
        core-has-no-network:
          files: ["**/internal/core/**", "!**/core/netrule/**", "!**/core/providererr/**", "!**/core/run/**", "!$test"]
          deny:
            - { pkg: net$, desc: *pure }
            - { pkg: net/http, desc: *pure }

        # Small parts that know nothing of runs.
        platform:
          list-mode: lax
          files: ["**/internal/platform/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/platform

        # Queries and migrations.
        store:
          list-mode: lax
          files: ["**/internal/store/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/platform
            - github.com/dispatch/dispatch/internal/store

        # Every change of state. It knows Temporal only through the contract.
        control:
          list-mode: lax
          files: ["**/internal/control/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/platform
            - github.com/dispatch/dispatch/internal/store
            - github.com/dispatch/dispatch/internal/control
            - github.com/dispatch/dispatch/internal/temporal/contract

        # The activities and signals that workflows, control and pipelines share.
        temporal-contract:
          list-mode: lax
          files: ["**/internal/temporal/contract/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/temporal/contract

        # The connection to Temporal, the outbox relay and the reconciler.
        temporal:
          list-mode: lax
          files: ["**/internal/temporal/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/platform
            - github.com/dispatch/dispatch/internal/store
            - github.com/dispatch/dispatch/internal/control
            - github.com/dispatch/dispatch/internal/temporal

        # Confining and supervising a process.
        sandbox:
          list-mode: lax
          files: ["**/internal/sandbox/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/platform
            - github.com/dispatch/dispatch/internal/sandbox

        # Trees, mirrors and saved work.
        worktree:
          list-mode: lax
          files: ["**/internal/worktree/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/platform
            - github.com/dispatch/dispatch/internal/sandbox
            - github.com/dispatch/dispatch/internal/worktree

        # The adapters and the built-in harness.
        agent:
          list-mode: lax
          files: ["**/internal/agent/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/platform
            - github.com/dispatch/dispatch/internal/agent

        # The clients of code hosts.
        forge:
          list-mode: lax
          files: ["**/internal/forge/**", "!**/forge/**/*test/**", "!**/forgetest/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/platform
            - github.com/dispatch/dispatch/internal/forge

        # A sandbox's only way out.
        gateway:
          list-mode: lax
          files: ["**/internal/gateway/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/platform
            - github.com/dispatch/dispatch/internal/store
            - github.com/dispatch/dispatch/internal/control
            - github.com/dispatch/dispatch/internal/forge
            - github.com/dispatch/dispatch/internal/gateway

        # A run on this machine.
        host:
          list-mode: lax
          files: ["**/internal/host/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/platform
            - github.com/dispatch/dispatch/internal/store
            - github.com/dispatch/dispatch/internal/control
            - github.com/dispatch/dispatch/internal/temporal
            - github.com/dispatch/dispatch/internal/sandbox
            - github.com/dispatch/dispatch/internal/worktree
            - github.com/dispatch/dispatch/internal/agent
            - github.com/dispatch/dispatch/internal/forge
            - github.com/dispatch/dispatch/internal/gateway
            - github.com/dispatch/dispatch/internal/host

        # The HTTP API, its client and the console.
        api:
          list-mode: lax
          files: ["**/internal/api/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/platform
            - github.com/dispatch/dispatch/internal/store
            - github.com/dispatch/dispatch/internal/control
            - github.com/dispatch/dispatch/internal/temporal
            - github.com/dispatch/dispatch/internal/sandbox
            - github.com/dispatch/dispatch/internal/worktree
            - github.com/dispatch/dispatch/internal/agent
            - github.com/dispatch/dispatch/internal/forge
            - github.com/dispatch/dispatch/internal/gateway
            - github.com/dispatch/dispatch/internal/host
            - github.com/dispatch/dispatch/internal/api

        # The command line reaches the server only through the API. It also works on the user's own checkout.
        cli:
          list-mode: lax
          files: ["**/internal/cli/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/platform
            - github.com/dispatch/dispatch/internal/api$
            - github.com/dispatch/dispatch/internal/api/client
            - github.com/dispatch/dispatch/internal/worktree/userrepo
            - github.com/dispatch/dispatch/internal/cli

        # Imports point one way: from worker to workflows and activities, and from those to internal. This holds for tests too.
        internal:
          files: ["**/internal/**", "!**/internal/testing/**"]
          deny:
            - { pkg: github.com/dispatch/dispatch/worker, desc: &up imports point from worker to workflows and activities to internal }
            - { pkg: github.com/dispatch/dispatch/workflows, desc: *up }
            - { pkg: github.com/dispatch/dispatch/activities, desc: *up }
            - { pkg: github.com/dispatch/dispatch/starter, desc: *up }

        activities:
          files: ["**/activities/**", "!$test"]
          deny:
            - { pkg: github.com/dispatch/dispatch/worker, desc: *up }
            - { pkg: github.com/dispatch/dispatch/workflows, desc: *up }

        # Nothing that ships may import the test kits.
        testing:
          files: ["$all", "!$test", "!**/internal/testing/**", "!**/forge/**/*test/**", "!**/forgetest/**"]
          deny:
            - { pkg: github.com/dispatch/dispatch/internal/testing, desc: only tests may import this }

        # Other people's programs import this, so it must stay light.
        starter:
          list-mode: lax
          files: ["**/starter/**", "!$test"]
          deny: *ours
          allow:
            - github.com/dispatch/dispatch/internal/core
            - github.com/dispatch/dispatch/internal/temporal/contract
            - github.com/dispatch/dispatch/starter

        # Workflows are replayed, so they may reach nothing that could answer differently next time.
        workflows:
          list-mode: strict
          files: ["**/workflows/**", "!$test"]
          allow:
            - go.temporal.io/sdk/interceptor$
            - go.temporal.io/sdk/log$
            - go.temporal.io/sdk/temporal$
            - go.temporal.io/sdk/workflow$
            - go.temporal.io/sdk/converter$
            - go.temporal.io/api/enums
            - github.com/dispatch/dispatch/internal/core/run$
            - github.com/dispatch/dispatch/internal/core/automation$
            - github.com/dispatch/dispatch/internal/core/attempts$
            - github.com/dispatch/dispatch/internal/core/pull$
            - github.com/dispatch/dispatch/internal/temporal/contract$
            - bytes$
            - cmp$
            - encoding/json$
            - errors$
            - fmt$
            - maps$
            - math$
            - slices$
            - strconv$
            - strings$
            - time$
            - unicode$
            - unicode/utf8$
