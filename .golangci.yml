version: "2"

run:
  build-tags: [peers, kubernetes]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/sluice/sluice]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - forbidigo
    - gocheckcompilerdirectives
    - gochecksumtype
    - godox
    - intrange
    - makezero
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    gochecksumtype:
      default-signifies-exhaustive: false
      include-shared-interfaces: true
    exhaustive:
      default-signifies-exhaustive: true
    errcheck:
      exclude-functions:
        - (github.com/jackc/pgx/v5.Tx).Rollback
    forbidigo:
      analyze-types: true
      forbid:
        - {pattern: '^time\.Sleep$', msg: wait on a signal or poll a condition}
        - {pattern: '^testing\.(T|B|TB)\.Skip', msg: tests never skip}
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: error-return
        - name: exported
          arguments: [disable-stuttering-check]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code

    # Imports point one way. A layer may import its own packages, and those of the layers above it in this list:
    #   plumbing   internal/plumbing, schedule/cron
    #   pure       outcome, routing, recovery
    #   backends   backend
    #   clients    jobs, job, flow, schedule, migrations, and the journal that job shares with the engine
    #   engine     internal/engine
    #   node       sluice, sluicetest, backend/backendtest
    #   server     internal/server, server, cmd
    #   testing    internal/testing, and tests, which may import anything
    # An entry is a prefix, so "job" takes in "jobs". Depguard misreads a list in which one entry begins another.
    depguard:
      rules:
        plumbing:
          list-mode: lax
          files: ["${base-path}/internal/plumbing/**", "!${base-path}/internal/plumbing/journal/**", "${base-path}/schedule/cron/**", "!$test"]
          allow:
            - &plumbing github.com/sluice/sluice/internal/plumbing
            - github.com/sluice/sluice/schedule/cron
          deny: [&upward {pkg: github.com/sluice/sluice, desc: imports point one way}]
        pure:
          list-mode: strict
          files: ["${base-path}/{outcome,routing,recovery}/**", "!$test"]
          allow:
            - $gostd
            - github.com/sluice/sluice/internal/plumbing/storable
            - &outcome github.com/sluice/sluice/outcome
            - &routing github.com/sluice/sluice/routing
        backends:
          list-mode: lax
          files: ["${base-path}/backend/**", "!${base-path}/backend/backendtest/**", "!$test"]
          allow: [*plumbing, *outcome, *routing, github.com/sluice/sluice/backend]
          deny: [*upward]
        clients:
          list-mode: lax
          files: ["${base-path}/{jobs,job,flow,schedule,migrations}/**", "${base-path}/internal/plumbing/journal/**", "!${base-path}/migrations/generate/**", "!$test"]
          allow:
            - *plumbing
            - *outcome
            - *routing
            - github.com/sluice/sluice/backend/local
            - &jobs github.com/sluice/sluice/job
            - &flow github.com/sluice/sluice/flow
            - &schedule github.com/sluice/sluice/schedule
            - github.com/sluice/sluice/migrations
          deny:
            - *upward
            - {pkg: github.com/danielgtaylor/huma, desc: &light a program that only enqueues does not link this}
            - {pkg: github.com/google/go-github, desc: *light}
            - {pkg: github.com/modelcontextprotocol, desc: *light}
            - {pkg: github.com/spf13, desc: *light}
            - {pkg: net/http, desc: *light}
        engine:
          list-mode: lax
          files: ["${base-path}/internal/engine/**", "!$test"]
          allow:
            - *plumbing
            - *outcome
            - *routing
            - github.com/sluice/sluice/recovery
            - *jobs
            - *flow
            - *schedule
            - github.com/sluice/sluice/migrations
            - github.com/sluice/sluice/internal/engine
          deny: [*upward]
        node:
          list-mode: lax
          files: ["$all", "!${base-path}/{server,cmd,examples,bench}/**", "!${base-path}/internal/{server,testing}/**", "!${base-path}/migrations/generate/**", "!$test"]
          deny:
            - {pkg: github.com/sluice/sluice/internal/server, desc: &embeds a program that embeds a node links no server}
            - {pkg: github.com/sluice/sluice/server, desc: *embeds}
        product:
          list-mode: lax
          files: ["$all", "!${base-path}/internal/testing/**", "!${base-path}/backend/internal/testworker/**", "!${base-path}/migrations/generate/**", "!${base-path}/bench/**", "!$test"]
          deny: [{pkg: github.com/sluice/sluice/internal/testing, desc: only tests may use it}]

        # Within the engine.
        parts:
          list-mode: lax
          files: ["${base-path}/internal/engine/**", "!${base-path}/internal/engine/{dispatch,wiring}/**", "!$test"]
          deny:
            - {pkg: github.com/sluice/sluice/internal/engine/dispatch, desc: &part dispatch uses the engine's parts and none of them uses it}
            - {pkg: github.com/sluice/sluice/internal/engine/wiring, desc: *part}
        executor:
          list-mode: lax
          files: ["${base-path}/internal/engine/executor/**", "!$test"]
          allow: [*plumbing, *outcome, *routing, github.com/sluice/sluice/internal/engine/memory]
          deny: [*upward, {pkg: github.com/jackc, desc: &nosql the executor has no SQL}, {pkg: database/sql, desc: *nosql}]
        queue:
          list-mode: lax
          files: ["${base-path}/internal/engine/queue/**", "!$test"]
          allow: [*plumbing, github.com/sluice/sluice/internal/engine/loop, github.com/sluice/sluice/internal/engine/store]
          deny: [{pkg: github.com/sluice/sluice, desc: the River side knows nothing of workers or backends}]
        river:
          list-mode: lax
          files: ["$all", "!${base-path}/internal/engine/queue/**", "!${base-path}/migrations/**", "!${base-path}/internal/testing/**", "!${base-path}/bench/**", "!$test"]
          deny: [{pkg: github.com/riverqueue, desc: only the queue and the migrations know River}]

  exclusions:
    presets: [std-error-handling]
    rules:
      - {path-except: _test\.go, linters: [forbidigo], text: time\.Sleep}
