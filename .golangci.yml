version: "2"
run:
  allow-serial-runners: true
linters:
  default: standard
  enable: [copyloopvar, errorlint, intrange, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
