# docs/development.md says what each target does and needs.

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tidemark
INSTALL := scripts/install.sh
TAGS := interop,compat,faults,bench,system,fleet,libreoffice
FUZZTIME := 10s
PYTHON_FILES = $(shell git ls-files --cached --others --exclude-standard '*.py')
INTEROP_PACKAGES = $(sort $(dir $(shell grep -rlE --include='*_test.go' '^//go:build.*interop' .)))
LONG := -v -count=1 -timeout 90m

export TIDEMARK_PYTHON ?= $(CACHE)/venv/bin/python
export TIDEMARK_CHRONYD ?= $(CACHE)/chrony/usr/sbin/chronyd
export TIDEMARK_POSTGRES ?= $(CACHE)/postgresql
# The linter remembers findings by their paths, so two checkouts cannot share its cache.
export GOLANGCI_LINT_CACHE ?= $(CACHE)/lint$(CURDIR)
# Debian keeps mosquitto and the file system tools here.
export PATH := $(PATH):/usr/sbin:/sbin

.PHONY: build test race lint api cross size dist arm arm-demo interop compat faults system bench fleet fuzz clean

build:
	scripts/build.sh tidemark

test:
	go test ./...

# settle, analyze and export start no goroutine, and would take minutes. The pipeline's tests run settle.
# The suites in test/ drive a binary that is built without the detector.
race:
	CGO_ENABLED=1 go test -race -vet=off $$(go list ./... | grep -vE '/(settle|analyze|export)$$|/tidemark/test/')

lint:
	$(INSTALL) lint
	go vet -tags $(TAGS) ./...
	$(CACHE)/bin/golangci-lint run ./...
	$(CACHE)/venv/bin/ruff check $(PYTHON_FILES)
	$(CACHE)/venv/bin/ruff format --check $(PYTHON_FILES)
	$(CACHE)/venv/bin/mypy --strict --cache-dir $(CACHE)/mypy $(PYTHON_FILES)

api:
	$(INSTALL) api
	scripts/api.sh

# Nothing runs what the last two build, and they take a quarter less time unoptimised.
cross:
	CGO_ENABLED=0 GOOS=linux GOARCH=arm GOARM=6 go build ./cmd/...
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build -gcflags='all=-N -l -dwarf=false' ./cmd/...
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -gcflags='all=-N -l -dwarf=false' ./cmd/...

# The amd64 binary is the largest.
size:
	GOOS=linux GOARCH=amd64 scripts/build.sh .cache/tidemark-linux-amd64
	scripts/size.sh .cache/tidemark-linux-amd64

dist:
	$(INSTALL) dist
	scripts/dist.sh

arm:
	$(INSTALL) arm
	CGO_ENABLED=0 GOARCH=arm GOARM=6 go test -vet=off -exec 'qemu-arm-static -cpu arm1176' ./buffer/... ./clock/...

arm-demo: dist
	$(INSTALL) arm
	qemu-arm-static -cpu arm1176 dist/tidemark-linux-armv6 demo
	qemu-aarch64-static -cpu cortex-a53 dist/tidemark-linux-arm64 demo

interop:
	$(INSTALL) interop
	go test -tags interop -count=1 $(INTEROP_PACKAGES)

# Each test waits 10 s for a gateway's first watermark, so they all wait together.
compat:
	go test -tags compat -count=1 -parallel 32 ./test/compat

faults:
	$(INSTALL) faults
	scripts/can-mount.sh
	go test -tags faults $(LONG) ./test/faults

system:
	$(INSTALL) dist system
	go test -tags system $(LONG) -p 1 ./test/system ./test/page
	go test -tags libreoffice $(LONG) ./test/e2e -run LibreOffice

bench:
	$(INSTALL) bench
	go test -tags bench $(LONG) -p 1 ./test/bench/...

fleet:
	test/fleet/install.sh
	go test -tags fleet -v -count=1 -timeout 60m ./test/fleet

fuzz:
	scripts/fuzz.sh $(FUZZTIME)

clean:
	rm -rf dist tidemark
