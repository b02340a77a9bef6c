# A configuration to start from. It needs nothing else installed:
#
#   scheduler check      shows the routes
#   scheduler dev        runs it, and prints the line that points other commands at its database
#   scheduler enqueue read-invoice '{"pages": 40, "lines": [1200, 3000]}' --wait
#
# docs/reference/config.md describes every key.

# `scheduler run` needs a database: set SLUICE_DATABASE_URL, or
# database:
#   url: postgres://sluice:${DATABASE_PASSWORD}@localhost/app

http:
  listen: 127.0.0.1:8080        # the API and the dashboard; beyond loopback they need tokens
  # `scheduler dev` serves them to this machine. `scheduler run` serves only those who have a token:
  # tokens: [{name: ops, token: "${OPS_TOKEN}", scopes: [admin]}]

node:
  lease: 10s                    # a node that is silent for this long has its work recovered
  shutdown_grace: 25s           # after SIGTERM, running attempts have this long to finish

retention: {succeeded: 168h, faulted: 720h, cancelled: 168h, audit: 9600h}

# A capability is a kind of work. Listing one is optional; these are the defaults.
capabilities:
  - name: read-invoice
    on_decline: reroute         # reroute to another worker, or fault the job
    on_failure: reroute
    on_expired: reroute
    on_error: fault             # once a worker's retries are spent
    max_reroute_attempts: 3     # workers tried in all
    strategy: priority          # among workers of one priority: by name; or weighted, least_busy, fastest
    overflow: false             # true: a job passes a full worker for the next
    # on_fault: alert           # a capability that gets a job for each fault
    # retention: {succeeded: 1h} # in place of the cluster's; also faulted and cancelled
    # limit: {concurrency: 20, per_tenant: 5, rate: 100/s, fair: true}

# A job goes to the worker with the highest priority, and to the next if that one
# declines, fails or runs out of time.
workers:
  - name: quick-reader
    capabilities: [read-invoice]
    priority: 10
    timeout: 2s
    script:                     # input on stdin, output on stdout; exit 69 declines, 65 fails
      command:
        - sh
        - -c
        - |
          read -r invoice
          if [ "$invoice" = '"long"' ]; then echo "more than 10 pages" >&2; exit 69; fi
          echo "$invoice"
    map_input: 'if .pages > 10 then "long" else .lines // [] end'   # jq
    map_output: '{cents: (add // 0)}'

  - name: careful-reader
    capabilities: [read-invoice]
    timeout: 30s
    retry: {max_attempts: 20, delay: 1s, backoff: exponential_jitter, max_delay: 1h}
    outage: {wait: 6h}          # while it is unavailable, jobs wait this long and spend no retry
    # limit: {concurrency: 5, rate: 20/s}   # over all nodes
    # weight: 3                 # its share, under the strategies weighted and least_busy
    sql:                        # $1 is the input
      query: |
        select jsonb_build_object('cents', coalesce(sum(line::numeric), 0))
        from jsonb_array_elements_text($1 -> 'lines') line

  - name: echo
    capabilities: [echo]
    sql: {query: select $1}

  # The other kinds of worker:
  #
  # - name: reading-service
  #   capabilities: [read-invoice]
  #   http: {url: "http://localhost:9000/read", mode: sync}
  # - name: reading-tool
  #   capabilities: [read-invoice]
  #   mcp: {url: "http://localhost:9001/mcp", tool: read}
  # - name: reading-route
  #   capabilities: [read-invoice]
  #   camel: {url: "http://localhost:9002/read", pattern: in_out}
  # - name: reading-workflow
  #   capabilities: [read-invoice]
  #   github_actions: {repo: owner/name, workflow: read.yml, token: "${GITHUB_TOKEN}"}
  # - name: reading-pod
  #   capabilities: [read-invoice]
  #   kubernetes: {template: job.yaml, namespace: default}

schedules:
  - name: nightly
    capability: read-invoice
    cron: "0 30 2 * * ?"        # Quartz or Unix
    zone: Europe/Berlin
    input: {pages: 3, lines: [1200, 3000]}
