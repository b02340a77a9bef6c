# The archives of a release. release/build runs this, and makes the wheels from its programs.
version: 2
project_name: sluice

snapshot:
  version_template: "{{ .Env.SLUICE_VERSION }}"

builds:
  - &program
    id: scheduler
    main: ./cmd/scheduler
    binary: "{{ .Os }}_{{ .Arch }}/scheduler"
    no_unique_dist_dir: true
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    env: ['CGO_ENABLED={{ envOrDefault "CGO_ENABLED" "0" }}']
    flags: [-trimpath]
    ldflags: [-s]
  - <<: *program
    id: migrate
    main: ./cmd/migrate
    binary: "{{ .Os }}_{{ .Arch }}/migrate"

archives:
  - name_template: "sluice_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    strip_binary_directory: true
    files: [LICENSE, README.md, CHANGELOG.md, config.yaml]
    format_overrides:
      - {goos: windows, formats: [zip]}

checksum:
  disable: true # release/build sums the wheels too.
