version: "2"

run:
  build-tags: [interop]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - gocritic
    - gosec
    - intrange
    - misspell
    - noctx
    - nolintlint
    - revive
    - rowserrcheck
    - sloglint
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        sql:
          files: ["!**/internal/eventlog/**"]
          deny:
            - pkg: database/sql
              desc: SQL lives in internal/eventlog
        public:
          files: ["**/pkg/**", "!$test"]
          deny:
            - pkg: github.com/spokewire/spokewire/internal/hub
              desc: public packages know nothing of the hub
            - pkg: github.com/spokewire/spokewire/internal/agent
              desc: public packages know nothing of the agent
    exhaustive:
      default-signifies-exhaustive: true
    gosec:
      excludes:
        - G304 # Reading the files that a user names is the job.
        - G404 # Jitter and seeded tests need no secure randomness.
    misspell:
      ignore-rules: [mosquitto]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: ^test/|_test\.go$
        linters: [gosec]
        text: ^G(101|115|204|306|702|703) # Tests start programs, write files and make up Secrets.

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/spokewire/spokewire]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
