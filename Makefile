# Programs that are not on PATH are installed under .cache, from conda-forge.
export CGO_ENABLED = 0
PLUGIN := bin/kubectl-gpupolicy

.PHONY: build dist test race e2e bench lint docs fuzz clean

build:
	go build -ldflags "-X main.version=$$(hack/version)" -o $(PLUGIN) ./cmd/kubectl-gpupolicy

# The release archives and their krew manifest. PLATFORMS=host builds only this machine's.
PLATFORMS := all
DIST := dist
dist:
	hack/dist "$(PLATFORMS)" "$(DIST)"

# No cached results: Go does not see which docs and examples the tests read.
test:
	go test -count=1 ./...

race:
	CGO_ENABLED=1 go test -race -timeout 30m ./pkg/... ./internal/cli ./test/conformance

# Runs the built plugin through kubectl against a real control plane on loopback.
e2e: build
	assets="$${KUBEBUILDER_ASSETS:-$$(hack/tool kube-apiserver)}" && test -n "$$assets" && \
		KUBEBUILDER_ASSETS="$$assets" go test -tags e2e -count=1 -timeout 40m ./test/e2e $(E2EFLAGS)

# Measures the plugin beside kubeconform and kubectl. It takes some minutes and 5 GiB of memory.
bench: build
	GOBIN="$(CURDIR)/.cache/bin" go install github.com/yannh/kubeconform/cmd/kubeconform@v0.7.0
	assets="$${KUBEBUILDER_ASSETS:-$$(hack/tool kube-apiserver)}" && test -n "$$assets" && \
		go run ./test/bench -assets "$$assets" -plugin $(PLUGIN) -kubeconform .cache/bin/kubeconform $(BENCHFLAGS)

lint:
	go build ./...
	go mod tidy -diff
	go list -m all > /dev/null
	go vet -tags e2e ./...
	dir="$$(hack/tool golangci-lint)" && "$$dir/golangci-lint" run
	dir="$$(hack/tool actionlint)" && "$$dir/actionlint" .github/workflows/*.yaml

# Rewrites what is generated: the rule reference, the RBAC role, and the output that the docs quote.
docs:
	go test ./test/docs -update

FUZZTIME ?= 10m
fuzz:
	go test ./pkg/manifest -run '^$$' -fuzz FuzzRead -fuzztime $(FUZZTIME) -fuzzminimizetime 1x
	go test ./pkg/manifest -run '^$$' -fuzz FuzzScan -fuzztime $(FUZZTIME) -fuzzminimizetime 1x
	go test ./test/conformance -run '^$$' -fuzz FuzzEngine -fuzztime $(FUZZTIME) -fuzzminimizetime 1x

clean:
	rm -rf bin dist .cache
