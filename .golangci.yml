version: "2"
run:
  build-tags: [llama]
  allow-parallel-runners: true
linters:
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    gocognit:
      min-complexity: 30
    errcheck:
      exclude-functions:
        # Messages, tables and deferred cleanup have nowhere to report to. The close of a written file is checked.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
  exclusions:
    rules:
      - linters: [errcheck]
        text: '(\.Close|\.Flush|`os\.Remove|`os\.RemoveAll)` is not checked'
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/hfpipe/hfpipe]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
