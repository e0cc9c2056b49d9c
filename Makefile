KUBERNETES_VERSION    := 1.34.3
ETCD_VERSION          := 3.4.16
MOSQUITTO_VERSION     := 2.0.20
POSTGRESQL_VERSION    := 18.6
GOLANGCI_LINT_VERSION := 2.12.2
SETUP_ENVTEST_VERSION := 0.25.3
# setup-envtest does not offer every patch release.
ENVTEST_KUBERNETES    := 1.34.x

VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null)
LDFLAGS := -s -w -X github.com/spokewire/spokewire/internal/process.version=$(VERSION)
CONDA   := $(shell for c in micromamba mamba conda; do command -v $$c >/dev/null && echo $$c && break; done)

# Each stamp names its versions, so that a new pin installs again.
KUBERNETES    := .tools/kubernetes/$(or $(CONDA:%=conda),envtest)-$(KUBERNETES_VERSION)-$(ETCD_VERSION)
MOSQUITTO     := .tools/mosquitto/$(MOSQUITTO_VERSION)
POSTGRESQL    := .tools/postgresql/$(POSTGRESQL_VERSION)
GOLANGCI_LINT := .tools/golangci-lint/$(GOLANGCI_LINT_VERSION)

conda-install = rm -rf $(@D) && $(CONDA) create --yes --quiet --override-channels --channel conda-forge --prefix "$$PWD/$(@D)" $(1)

.PHONY: help build dist demo test sim interop bench bench-parts lint alerts tools control-plane clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-11s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/hub and bin/agent
	CGO_ENABLED=0 go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

PLATFORMS ?= linux-amd64 linux-arm64 linux-armv7 darwin-amd64 darwin-arm64
dist: ## Cross-build both programs into dist/PLATFORM, with checksums
	rm -rf dist
	for platform in $(PLATFORMS); do arch=$${platform#*-}; \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${arch%v7} GOARM=7 go build -trimpath -ldflags '$(LDFLAGS)' -o dist/$$platform/ ./cmd/... || exit; done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) */* > SHA256SUMS

demo: build $(if $(SPOKE_KUBECONFIG),,control-plane) ## Ship examples/ to a local control plane, or to SPOKE_KUBECONFIG=FILE
	CGO_ENABLED=0 go build -o bin/ ./test/demo
	@exec bin/demo --spoke-kubeconfig "$$SPOKE_KUBECONFIG"

# -race also checks each unsafe pointer, which makes SQLite, a translation from C, several times slower.
# GOFLAGS carries the exemption to the binaries that the tests build. .ci/run runs go vet itself.
test: tools sim ## Run every test, with the race detector
	GORACE=atexit_sleep_ms=0 GOFLAGS="$$(go env GOFLAGS) -gcflags=modernc.org/...=-d=checkptr=0" go test -race -vet=off -count=1 -timeout 20m ./...

SEEDS ?= 1000
sim: ## Simulate hub and agents under faults, for SEEDS=1000 seeds
	go test -vet=off -count=1 -timeout 0 ./test/sim -seeds $(SEEDS)

interop: tools ## Test against OCM's work agent, whose binary is OCM_WORK_AGENT=FILE
	go test -count=1 -timeout 20m -v -tags interop -run '^TestInterop' ./test/e2e

ROUNDS ?= 3
bench: tools ## Compare with the API server and, given OCM_WORK_AGENT=FILE, with OCM's agent, in ROUNDS=3 rounds
	go test -run '^$$' -bench '^BenchmarkCompare$$' -benchtime $(ROUNDS)x -timeout 0 ./test/e2e

# Each gets a control plane of its own, which an earlier one has not filled.
bench-parts: tools ## Measure the CLI, Pod status, traffic, history, replay, the dashboard, fleets and takeovers
	for name in $$(go test -list '^Benchmark' ./test/e2e | grep '^Benchmark' | grep -vx BenchmarkCompare); do \
		go test -run '^$$' -bench "^$$name$$" -benchtime 200x -timeout 30m ./test/e2e || exit; done
	go test -run '^$$' -bench . -benchtime 1x ./internal/replay
	go test -run '^$$' -bench . -benchtime 3x ./internal/eventlog
	go test -run '^$$' -bench . -benchtime 5x ./internal/hub/web

# A cache shared between checkouts returns findings under another checkout's paths, which no exclusion matches.
lint: $(GOLANGCI_LINT) ## Run golangci-lint
	GOLANGCI_LINT_CACHE="$$PWD/.tools/golangci-lint/cache" .tools/golangci-lint/bin/golangci-lint run

# conda-forge's Prometheus comes without promtool, so "make tools" cannot install it.
PROMTOOL ?= promtool
alerts: ## Check and test the alert rules, with Prometheus' promtool
	$(PROMTOOL) check rules deploy/prometheus/alerts.yaml
	$(PROMTOOL) test rules deploy/prometheus/alerts_test.yaml

# KUBEBUILDER_ASSETS often lacks kube-controller-manager, which the tests need and only conda-forge has.
tools: control-plane $(if $(CONDA),$(MOSQUITTO) $(POSTGRESQL) $(shell test -x "$$KUBEBUILDER_ASSETS/kube-controller-manager" || echo $(KUBERNETES))) ## Install the servers that the tests run into .tools

control-plane: $(if $(KUBEBUILDER_ASSETS),,$(KUBERNETES))

$(KUBERNETES):
ifdef CONDA
	$(call conda-install,kubernetes-server=$(KUBERNETES_VERSION) kubernetes-client=$(KUBERNETES_VERSION) etcd=$(ETCD_VERSION))
else
	rm -rf $(@D) && mkdir -p $(@D)/bin
	assets=$$(go run sigs.k8s.io/controller-runtime/tools/setup-envtest@v$(SETUP_ENVTEST_VERSION) \
		use $(ENVTEST_KUBERNETES) --bin-dir "$$PWD/$(@D)" --print path) && ln -s "$$assets"/* $(@D)/bin && chmod -R u+w $(@D) || \
		{ echo 'Cannot get etcd and kube-apiserver. Install micromamba, or set KUBEBUILDER_ASSETS to a folder that has them.' >&2; exit 1; }
endif
	@touch $@

$(MOSQUITTO):
	$(call conda-install,mosquitto=$(MOSQUITTO_VERSION))
	@touch $@

$(POSTGRESQL):
	$(call conda-install,postgresql=$(POSTGRESQL_VERSION))
	@touch $@

$(GOLANGCI_LINT):
ifdef CONDA
	$(call conda-install,golangci-lint=$(GOLANGCI_LINT_VERSION))
else
	GOBIN="$$PWD/$(@D)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)
endif
	@touch $@

clean: ## Remove bin, dist and .tools
	rm -rf bin dist .tools
