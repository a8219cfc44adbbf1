# make                 builds the programs into bin/
# make up, make down   starts and mounts a cluster on this machine, and stops it
# make test            all that CI runs: lint, test-unit, test-sim and test-integration
# make sim             simulates SEEDS clusters under faults, from SEED (0 picks one)
# make sim-planted     checks that the simulator finds each of some planted bugs
# make chaos           injects faults for DURATION, from SEED (0 picks one)
# make soak            works for SOAK at 80% full; space, memory and latency must stay flat
# make test-upgrade    mixes these programs with those of commit RELEASED; needs root
# make test-spark      tests with Spark and Hadoop, which it installs into .cache/
# make test-s3         runs real S3 clients on s3d, which it installs into .cache/
# make bench-s3        measures s3d beside a mount and beside MinIO
# make test-workloads  runs real programs on a mount
# make fuzz            runs each fuzz target for FUZZTIME
# make dist            builds archives and Debian packages for ARCHES into dist/
# make test-deploy     follows docs/deploy.md on hosts in namespaces; needs root
# make test-kubernetes has a real API server, installed into .cache/, judge the manifests

ARCHES ?= amd64 arm64
DURATION ?= 30m
SOAK ?= 20m
SEED ?= 0
SEEDS ?= 190
RELEASED ?= b3c6732
FUZZTIME ?= 30s
GFS_SPARK_ENV ?= $(CURDIR)/.cache/spark
GFS_S3_ENV ?= $(CURDIR)/.cache/s3

LINT_VERSION := 2.12.2
GOLANGCI_LINT ?= .cache/golangci-lint-$(LINT_VERSION)/bin/golangci-lint
# Its cache holds paths, so one that checkouts share gives findings about each other's files.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/lint

# Python files, and scripts that start with a line that names it.
PYTHON_FILES = $(sort $(shell git ls-files '*.py'; git grep -n '^.!.*python' | sed -n 's/:1:.*//p'))

.PHONY: all up down test lint test-unit test-sim test-integration sim sim-planted chaos soak test-upgrade test-spark test-s3 bench-s3 test-workloads fuzz dist test-deploy test-kubernetes clean
.NOTPARALLEL:

all:
	CGO_ENABLED=0 go build -o bin/ $(patsubst %/main.go,./%,$(wildcard tools/*/main.go))

up: all
	bin/gfsctl up

down: all
	bin/gfsctl down

test: lint test-unit test-sim test-integration

# A check that lacks a system package says which, and is skipped; in CI it fails.
lacks = { echo "$(1): install the package $(2)" >&2; test -z "$$CI"; }

lint: $(GOLANGCI_LINT)
	@files=$$("$$(go env GOROOT)/bin/gofmt" -l $$(go list -f '{{.Dir}}' ./...) | sort -u); \
		test -z "$$files" || { echo "run gofmt -w on:" $$files >&2; exit 1; }
	go vet -tags spark,workloads,deploy,upgrade,soak,clients ./... ./integration/upgrade/testdata/load
	$(GOLANGCI_LINT) run --build-tags spark,workloads,deploy,upgrade,soak,clients ./... ./integration/upgrade/testdata/load
	@if command -v mypy >/dev/null; then \
		for file in $(PYTHON_FILES); do \
			echo mypy $$file; \
			mypy --disallow-untyped-defs --ignore-missing-imports --no-error-summary --cache-dir .cache/mypy $$file || exit; \
		done; \
	else $(call lacks,the Python files are not checked,mypy); fi

# A ready-made linter is minutes quicker than one built here.
.cache/golangci-lint-%/bin/golangci-lint:
	command -v micromamba >/dev/null && \
		micromamba create -qy -p "$(CURDIR)/.cache/golangci-lint-$*" --override-channels -c conda-forge golangci-lint=$* || \
		GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$*

test-unit:
	@race=-race; test "$$(go env CGO_ENABLED)" = 1 || { race=; $(call lacks,the race detector needs cgo,gcc); } || exit; \
		echo go test $$race; go test -timeout 30m $$race $$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... | grep -v '/gfs/integration')

test-sim:
	$(MAKE) sim SEEDS=12

test-integration:
	@seed=$$(shuf -i 1-999999999 -n 1); echo "TestChaos has seed $$seed, which make chaos SEED=$$seed repeats"; \
		set -x; GFS_CHAOS_SEED=$$seed go test -count 1 -timeout 30m $$(go list ./integration/... | grep -v '/integration/sim$$')

sim:
	go test -c -o .cache/sim.test ./integration/sim
	@cd integration/sim && ../../.cache/sim.test -sim.seed=$(SEED) -sim.seeds=$(SEEDS)

sim-planted:
	go test ./integration/sim -run '^TestPlanted$$' -count 1 -timeout 0 -v -args -sim.plant -sim.seed=$(SEED)

chaos:
	go test ./integration -run '^TestChaos$$' -timeout 0 -v -args -chaos.for=$(DURATION) -chaos.seed=$(SEED)

soak:
	go test -tags soak ./integration/soak -run '^TestSoak$$' -count 1 -timeout 0 -v -args -soak.for=$(SOAK)

test-upgrade: all
	rm -rf .cache/upgrade
	git clone -q --no-checkout . .cache/upgrade/released
	git -C .cache/upgrade/released checkout -q $(RELEASED)
	$(MAKE) -C .cache/upgrade/released
	cp -r integration/upgrade/testdata/load .cache/upgrade/released/
	CGO_ENABLED=0 go build -C .cache/upgrade/released -o bin/ ./load
	cp -r bin .cache/upgrade/bin
	CGO_ENABLED=0 go build -o .cache/upgrade/bin/ ./integration/upgrade/testdata/load
	GFS_BIN="$(CURDIR)/.cache/upgrade/bin" GFS_RELEASED_BIN="$(CURDIR)/.cache/upgrade/released/bin" \
		go test -tags upgrade -count 1 -timeout 30m -v ./integration/upgrade

test-spark:
	tools/hadoop/install-spark "$(GFS_SPARK_ENV)"
	GFS_SPARK_ENV="$(GFS_SPARK_ENV)" go test -tags spark -count 1 -p 1 -timeout 0 ./tools/... ./integration/...

$(GFS_S3_ENV)/bin/aws:
	micromamba create -qy -p "$(GFS_S3_ENV)" --override-channels -c conda-forge python=3.12 awscli boto3 rclone restic pyarrow minio-server

test-s3: $(GFS_S3_ENV)/bin/aws
	PATH="$(GFS_S3_ENV)/bin:$$PATH" go test -tags clients -count 1 -timeout 30m -v ./integration/s3

bench-s3: $(GFS_S3_ENV)/bin/aws
	PATH="$(GFS_S3_ENV)/bin:$$PATH" go test -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 30m ./integration/s3

test-workloads:
	go test -tags workloads -count 1 -timeout 0 ./integration/...

fuzz:
	@git grep -o '^func Fuzz[A-Za-z0-9_]*' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		echo "$$name in $$file"; \
		go test "./$$(dirname "$$file")" -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) || exit; \
	done

dist:
	rm -rf dist
	tools/packaging/build dist $(ARCHES)

test-deploy:
	rm -rf .cache/deploy
	tools/packaging/build .cache/deploy $$(go env GOHOSTARCH)
	GFS_TEST_DIST="$(CURDIR)/.cache/deploy" go test -tags deploy -count 1 -timeout 30m -v ./integration/deploy

test-kubernetes:
	test -d .cache/kubernetes || \
		micromamba create -qy -p "$(CURDIR)/.cache/kubernetes" --override-channels -c conda-forge kubernetes-server kubernetes-client etcd
	PATH="$$PATH:$(CURDIR)/.cache/kubernetes/bin" go test -tags workloads -count 1 -v -run '^TestManifests' ./integration/kubernetes

clean:
	rm -rf bin dist .cache
