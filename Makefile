# The scripts read these from the environment, exactly as they were typed: make must not expand them.
override REPO := $(value REPO)
override TASK := $(value TASK)
export REPO TASK PREFIX TARGETS TRIMPATH VERSION
MAKEOVERRIDES :=

.PHONY: build run test test-real lint lint-console catalog install dist chaos bench bench-packages clean go run-tools test-tools

build: go
	@scripts/build

run: run-tools build
	@scripts/run

# The bundled server is tested through its built program: with -race it would compile for a quarter of an hour.
# End-to-end tests wait a good deal, so one more runs at a time than there are cores.
test: test-tools build
	go test -race -count=1 -timeout 30m -parallel $$(($$(getconf _NPROCESSORS_ONLN) + 1)) ./...

# Real models on llama.cpp, real package managers on their registries, and the pipeline examples on Temporal's SDKs.
# The first run downloads the models.
test-real: run-tools build
	@scripts/install-agents
	@scripts/install-real
	@scripts/install-examples
	go test -tags real -count=1 -timeout 30m -run '^TestReal' -v ./internal/testing/e2e

lint: go lint-console
	@scripts/tools golangci-lint workflowcheck
	CGO_ENABLED=0 go vet -tags real ./...
	@scripts/vet-systems
	CGO_ENABLED=0 .tools/bin/golangci-lint run ./...
	CGO_ENABLED=0 .tools/bin/workflowcheck ./workflows/...
	scripts/with-server-flags ../../.tools/bin/golangci-lint run ./...

lint-console:
	@scripts/install-console-tools
	scripts/lint-console

# Takes the models' prices and limits from their public list again.
catalog: go
	@scripts/update-catalog

install: build
	@scripts/install

dist: go
	@scripts/dist

chaos: test-tools build
	DISPATCH_CHAOS_FAULTS=200 DISPATCH_GOAL_SEGMENTS=1000 go test -timeout 60m -run 'TestChaos$$|TestLongGoal' -v ./internal/testing/e2e
	DISPATCH_CHAOS_FORGE_KILLS=200 go test -timeout 60m -run TestChaosPullRequests -v ./internal/testing/e2e
	DISPATCH_CHAOS_DISK_FAULTS=50 go test -timeout 60m -run 'TestChaosPowerCuts|TestChaosFullDisks' -v ./internal/testing/e2e

# ROWS chooses among the rows of docs/performance.md. Root can measure as an ordinary user with BENCH_USER=nobody.
bench: run-tools build
	@scripts/packages xfsprogs btrfs-progs postgresql || true
	@scripts/install-agents || true
	CGO_ENABLED=0 go run ./internal/testing/bench $(if $(BENCH_USER),-user $(BENCH_USER)) $(ROWS)

bench-packages: test-tools build
	CGO_ENABLED=0 go test -timeout 60m -p 1 -run '^$$' -bench . -benchmem ./...

clean:
	rm -rf bin dist .tools

go:
	@scripts/check-go

run-tools: go
	@scripts/packages git bubblewrap

test-tools: go
	@scripts/packages git git-lfs bubblewrap gcc postgresql e2fsprogs xfsprogs btrfs-progs chromium firefox-esr rpm
	@scripts/tools nfpm temporal promtool gitea
	@scripts/install-agents
	@scripts/install-github-api
	@scripts/install-console-tools
