version: "2"

run:
  build-tags: [peers]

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

    # Imports point one way:
    #   outcome <- routing <- executor <- jobs <- recovery, schedule, flow <- internal/engine <- sluice
    #   <- internal/server <- cmd, internal/testing
    # Below them all lie the engine's storable, sqlstate, connect, memory and loop, and above those its store.
    # Each rule denies the whole module and allows what lies below. Tests may import anything.
    depguard:
      rules:
        outcome:
          list-mode: strict
          files: ["${base-path}/outcome/**", "!$test"]
          allow: [$gostd, github.com/sluice/sluice/internal/plumbing/storable]
        routing:
          list-mode: strict
          files: ["${base-path}/routing/**", "!$test"]
          allow: [$gostd, github.com/sluice/sluice/outcome]
        executor:
          list-mode: lax
          files: ["${base-path}/internal/engine/executor/**", "!$test"]
          allow:
            - github.com/sluice/sluice/internal/plumbing/storable
            - github.com/sluice/sluice/internal/engine/memory
            - github.com/sluice/sluice/outcome
            - github.com/sluice/sluice/routing
          deny:
            - &upward {pkg: github.com/sluice/sluice, desc: imports point one way}
            - &river {pkg: github.com/riverqueue, desc: this layer knows nothing of River}
            - {pkg: github.com/jackc, desc: the executor has no SQL}
            - {pkg: database/sql, desc: the executor has no SQL}
        backends:
          list-mode: lax
          files: ["${base-path}/backend/**", "!${base-path}/backend/backendtest/**", "!$test"]
          allow:
            - github.com/sluice/sluice/backend
            - github.com/sluice/sluice/internal/plumbing/connect
            - github.com/sluice/sluice/internal/plumbing/sqlstate
            - github.com/sluice/sluice/outcome
            - github.com/sluice/sluice/routing
          deny: [*upward, *river]
        backendtest:
          list-mode: lax
          files: ["${base-path}/backend/backendtest/**", "!$test"]
          allow:
            - github.com/sluice/sluice/internal/engine/executor
            - github.com/sluice/sluice/outcome
            - github.com/sluice/sluice/routing
          deny: [*upward, *river]
        store:
          list-mode: lax
          files: ["${base-path}/internal/engine/store/**", "${base-path}/migrations/**", "!${base-path}/migrations/generate/**", "!$test"]
          allow:
            - github.com/sluice/sluice/internal/plumbing/connect
            - github.com/sluice/sluice/internal/engine/memory
            - github.com/sluice/sluice/internal/engine/loop
            - github.com/sluice/sluice/internal/plumbing/sqlstate
            - github.com/sluice/sluice/migrations/internal
            - github.com/sluice/sluice/outcome
            - github.com/sluice/sluice/routing
          deny: [*upward]
        jobs:
          list-mode: lax
          files: ["${base-path}/jobs/**", "!$test"]
          allow:
            - github.com/sluice/sluice/backend/local
            - github.com/sluice/sluice/internal/plumbing/batch
            - github.com/sluice/sluice/internal/plumbing/locks
            - github.com/sluice/sluice/internal/plumbing/storable
            - github.com/sluice/sluice/internal/plumbing/sqlstate
            - github.com/sluice/sluice/outcome
            - github.com/sluice/sluice/routing
          deny:
            - *upward
            - *river
            - {pkg: github.com/danielgtaylor/huma, desc: &light a program that only enqueues does not link this}
            - {pkg: github.com/google/go-github, desc: *light}
            - {pkg: github.com/modelcontextprotocol, desc: *light}
            - {pkg: github.com/spf13, desc: *light}
            - {pkg: net/http, desc: *light}
        queue:
          list-mode: lax
          files: ["${base-path}/internal/engine/queue/**", "!$test"]
          allow: [github.com/sluice/sluice/internal/engine/loop, github.com/sluice/sluice/internal/engine/store]
          deny: [{pkg: github.com/sluice/sluice, desc: the River side knows nothing of workers or backends}]
        plumbing:
          list-mode: lax
          files: ["${base-path}/internal/plumbing/{batch,connect,locks,sqlstate,storable}/**", "!$test"]
          allow: [github.com/sluice/sluice/internal/plumbing/sqlstate]
          deny: [*upward, *river]
        engine:
          list-mode: lax
          files: ["${base-path}/internal/engine/{catalogue,dispatch}/**", "!$test"]
          allow:
            - github.com/sluice/sluice/internal/engine/executor
            - github.com/sluice/sluice/internal/engine
            - github.com/sluice/sluice/jobs
            - github.com/sluice/sluice/outcome
            - github.com/sluice/sluice/recovery
            - github.com/sluice/sluice/routing
          deny: [*upward, *river]
        health:
          list-mode: lax
          files: ["${base-path}/internal/engine/health/**", "!$test"]
          allow:
            - github.com/sluice/sluice/internal/engine/loop
            - github.com/sluice/sluice/internal/engine/store
            - github.com/sluice/sluice/outcome
          deny: [*upward, *river]
        above-jobs:
          list-mode: lax
          files: ["${base-path}/flow/**", "${base-path}/recovery/**", "${base-path}/schedule/**", "!$test"]
          allow:
            - github.com/sluice/sluice/internal/plumbing/connect
            - github.com/sluice/sluice/internal/engine/loop
            - github.com/sluice/sluice/internal/plumbing/sqlstate
            - github.com/sluice/sluice/internal/plumbing/storable
            - github.com/sluice/sluice/internal/engine/store
            - github.com/sluice/sluice/jobs
            - github.com/sluice/sluice/outcome
            - github.com/sluice/sluice/routing
            - github.com/sluice/sluice/schedule
          deny: [*upward]
        node:
          list-mode: lax
          files: ["${base-path}/*.go", "!${base-path}/*/*.go", "!$test"]
          deny: [{pkg: github.com/sluice/sluice/internal/server, desc: a program that embeds a node links no server}]
        product:
          list-mode: lax
          files: ["$all", "!${base-path}/internal/testing/**", "!${base-path}/backend/internal/testworker/**", "!${base-path}/migrations/generate/**", "!${base-path}/bench/**", "!$test"]
          deny: [{pkg: github.com/sluice/sluice/internal/testing, desc: only tests may use it}]

  exclusions:
    presets: [std-error-handling]
    rules:
      - {path-except: _test\.go, linters: [forbidigo], text: time\.Sleep}
      - {path: ^(sluice\.go|recovery/|schedule/), linters: [staticcheck], text: 'SA1019: .*(recovery|schedule)\.'} # They wire up a node.
