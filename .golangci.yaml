version: "2"

run:
  allow-serial-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        # Imports point one way: worker → workflows, activities → internal.
        internal:
          files: ["**/internal/**", "!**/internal/testing/e2e/**"]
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
        pure:
          files: ["**/internal/core/run/**", "**/internal/core/policy/**", "**/internal/core/prompt/**", "**/internal/core/price/**", "!$test"]
          deny:
            - { pkg: os, desc: &pure this package does no I/O }
            - { pkg: net$, desc: *pure }
            - { pkg: net/http, desc: *pure }
            - { pkg: net/rpc, desc: *pure }
            - { pkg: net/smtp, desc: *pure }
            - { pkg: syscall, desc: *pure }
            - { pkg: golang.org/x/sys, desc: *pure }
            - { pkg: io/ioutil, desc: *pure }
            - { pkg: log, desc: *pure }
            - { pkg: database/sql, desc: *pure }
            - { pkg: go.temporal.io/sdk, desc: *pure }
        pure-imports-pure:
          list-mode: lax
          files: ["**/internal/core/run/**", "**/internal/core/policy/**", "**/internal/core/prompt/**", "**/internal/core/price/**", "!$test"]
          deny:
            - { pkg: github.com/dispatch/dispatch/, desc: *pure }
          allow:
            - github.com/dispatch/dispatch/internal/core/run
            - github.com/dispatch/dispatch/internal/core/policy
            - github.com/dispatch/dispatch/internal/core/prompt
            - github.com/dispatch/dispatch/internal/core/price
            - github.com/dispatch/dispatch/internal/core/yamltext
