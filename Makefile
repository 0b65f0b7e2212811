PREFIX ?= /usr/local
DESTDIR ?=
# Pinned tools are built here, apart from the product's go.mod.
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/hook-sync/tools

# A static binary with no trace of the build folder.
export CGO_ENABLED := 0
export GOFLAGS := $(GOFLAGS) -trimpath

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

.PHONY: build test lint install manifest clean help

build: ## Build bin/hook-sync
	@test/needs.sh build
	go build -ldflags '-s $(LDFLAGS)' -o bin/hook-sync ./cmd/hook-sync

# One package at a time, so that on a small machine the crash tests do not starve
# an API server. The build before it uses every core.
test: ## Run the tests, against a real API server
	@test/needs.sh test
	go build ./...
	@# Without -count, go test spends many minutes on its cache, checking each file that a test opened.
	go test -count=1 -p 1 -timeout 40m ./...

lint: $(GOLANGCI_LINT) ## Run go vet, golangci-lint and shellcheck
	go vet -tags automation,packages ./...
	$(GOLANGCI_LINT) run ./...
	git grep -lIE '^#!.*\b(ba)?sh$$' -- ':!*.go' ':!*.md' ':!*.txtar' ':!*testdata*' | xargs shellcheck

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

install: build ## Install the binary under $(DESTDIR)$(PREFIX)
	install -D -m 755 bin/hook-sync '$(DESTDIR)$(PREFIX)/bin/hook-sync'

manifest: ## Bring default-hooks/manifest.yaml up to date
	go run ./cmd/hook-sync manifest generate default-hooks

clean: ## Remove what was built
	rm -rf bin dist

help: ## List the targets
	@grep -hE '^[a-z0-9.-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | sort | expand -t 18

include $(wildcard mk/*.mk)
