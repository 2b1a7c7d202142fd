# docs/testing.md describes every target.

# The toolchain stamps the version, where git can tell it.
FROM_GIT = $(shell git rev-parse HEAD >/dev/null 2>&1 && echo true || echo false)
MODULES := . tests
FUZZTIME ?= 30s
export RAPID_SEED ?= 1

# Debian packages.
TEST_PACKAGES  := curl nginx
CHECK_PACKAGES := $(TEST_PACKAGES) gcc libc6-dev clang-19 llvm-19 libbpf-dev
BENCH_PACKAGES := nginx haproxy

.PHONY: build demo test check test-all fuzz bench generate clean test-packages
.NOTPARALLEL:

build:
	CGO_ENABLED=0 go build -trimpath -buildvcs=$(FROM_GIT) -o bin/cutwater ./cmd/cutwater

demo: build
	bin/cutwater demo

test:
	@go run ./scripts/runtests $(MODULES)

check:
	scripts/install-packages $(CHECK_PACKAGES)
	for module in $(MODULES); do go -C $$module mod tidy -diff && go -C $$module vet -tags slow ./... || exit; done
	scripts/lint $(MODULES)
	scripts/check-generated
	CGO_ENABLED=0 GOARCH=arm64 go build ./...
	go run ./scripts/runtests -race .

test-all: test-packages
	go run ./scripts/runtests -tags slow -timeout 1h $(MODULES)
	go run ./scripts/runtests -race tests
	scripts/fuzz 5s

test-packages:
	scripts/install-packages $(TEST_PACKAGES)

fuzz:
	scripts/fuzz $(FUZZTIME)

bench: build
	@scripts/install-packages $(BENCH_PACKAGES) >&2
	@CUTWATER_BINARY='$(CURDIR)/bin/cutwater' go -C tests run ./bench $(BENCH)

generate:
	go generate ./...

clean:
	rm -rf bin
