# docs/internals/testing.md describes every target.

# The toolchain stamps the version, where git can tell it.
FROM_GIT = $(shell git rev-parse HEAD >/dev/null 2>&1 && echo true || echo false)
MODULES := . tests
BINARY := bin/cutwater
ARCHITECTURES ?= amd64 arm64
FUZZTIME ?= 30s
SOAKTIME ?= 10m
WORKERS ?= 1
# Linux 6.1 and 6.12, as Debian 12 names them.
VM_KERNELS ?= linux-image-amd64 linux-image-6.12-amd64
export RAPID_SEED ?= 1

# Debian packages.
TEST_PACKAGES  := curl ethtool haproxy iproute2 iptables nginx nftables openssl procps prometheus strace systemd man-db tcpdump tmux zsh fish gcc libc6-dev libibverbs-dev librdmacm-dev gunicorn python3-django php-fpm libnginx-mod-stream
SLOW_PACKAGES  := git init-system-helpers logrotate chromium fail2ban testssl.sh dokuwiki
CHECK_PACKAGES := $(TEST_PACKAGES) clang-19 llvm-19 libbpf-dev
VM_PACKAGES    := qemu-system-x86 busybox-static cpio xz-utils zstd ibverbs-providers ibverbs-utils librdmacm1 rdmacm-utils
BENCH_PACKAGES := nginx libnginx-mod-stream haproxy h2o nghttp2-client nftables xdp-tools ethtool bpftool iproute2 php-fpm

.PHONY: build install uninstall package demo test test-short check test-all test-vm soak fuzz bench generate clean test-packages
.NOTPARALLEL:

build:
	CGO_ENABLED=0 go build -trimpath -buildvcs=$(FROM_GIT) -o '$(BINARY)' ./cmd/cutwater

# Both take PREFIX and DESTDIR. sudo's PATH often lacks Go: then the last build is installed.
install: $(if $(shell command -v go),build)
	tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && packaging/stage "$$tree" '$(BINARY)' && sh "$$tree/install"

uninstall:
	packaging/install --uninstall

package: build
	packaging/build $(ARCHITECTURES)

demo: build
	bin/cutwater demo

test:
	@go run ./scripts/runtests $(MODULES)

test-short:
	CI= go test -short -p 4 ./...

check:
	scripts/install-packages $(CHECK_PACKAGES)
	for module in $(MODULES); do go -C $$module mod tidy -diff && go -C $$module vet -tags vm,bonding,slow ./... || exit; done
	scripts/lint $(MODULES)
	scripts/check-generated
	CGO_ENABLED=0 GOARCH=arm64 go build ./...
	go vet -tags nordma ./rdma/... ./cmd/...
	CGO_ENABLED=0 go build -tags nordma -buildvcs=false -o bin/cutwater-nordma ./cmd/cutwater
	LC_ALL=C ldd bin/cutwater-nordma 2>&1 | grep -q 'not a dynamic executable'
	go run ./scripts/runtests -race .

# What test and check leave out.
test-all: test-packages test-vm
	scripts/install-packages $(SLOW_PACKAGES)
	go run ./scripts/runtests -tags slow -timeout 40m -run ^TestSlow $(MODULES)
	go run ./scripts/runtests -race tests
	scripts/fuzz 3000x

test-vm: test-packages
	scripts/install-packages $(VM_PACKAGES)
	scripts/test-vm $(VM_KERNELS)

test-packages:
	scripts/install-packages $(TEST_PACKAGES)

soak:
	CI=true go -C tests test -count=1 -v -timeout 0 -parallel 2 ./e2e -run ^TestSoak -soak $(SOAKTIME)

fuzz:
	scripts/fuzz $(FUZZTIME)

bench: build
	@scripts/install-packages $(BENCH_PACKAGES) >&2
	@CUTWATER_BINARY='$(CURDIR)/bin/cutwater' go -C tests run ./bench -workers $(WORKERS) $(BENCH)

generate:
	go generate ./...

clean:
	rm -rf bin dist
