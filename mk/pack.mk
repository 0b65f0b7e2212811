# Packages, and the files that go with the binary. See CONTRIBUTING.md.

# This comes from the latest v* tag. Set it when you build from a source archive.
VERSION ?= $(shell packaging/version.sh)
SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct 2>/dev/null),$(shell date -r go.mod +%s))
# This is a placeholder. Set your own.
MAINTAINER ?= hook-sync <hook-sync@users.noreply.github.com>
DIST ?= dist
# ARCHES is for "make dist" and "make image", and ARCH for "make snap".
ARCHES ?= amd64 arm64
ARCH ?= $(shell go env GOARCH)
# Name another folder to ship your own hooks.
SHIPPED ?= default-hooks

NFPM_VERSION := v2.48.0
NFPM := $(TOOLS)/nfpm-$(NFPM_VERSION)/nfpm
ACTIONLINT_VERSION := v1.7.12
ACTIONLINT := $(TOOLS)/actionlint-$(ACTIONLINT_VERSION)/actionlint

# The version stands in for git's stamp, so that a source archive and a clone
# give the same bytes.
RELEASE_FLAGS = -buildvcs=false -ldflags '-s -X github.com/hook-sync/hook-sync/internal/cli.packageVersion=v$(subst ~,-,$(VERSION))'
# The command, built for this machine even in a cross build.
HOOK_SYNC_HERE = GOOS= GOARCH= go run $(RELEASE_FLAGS) ./cmd/hook-sync
SHARE = $(DESTDIR)$(PREFIX)/share

.PHONY: version docs install-extras package-files snap-files snap dist \
	test-packages test-snap lint-workflows

version: ## Print the version that packages get
	@echo '$(VERSION)'

docs: ## Rewrite the manual's list of commands, and the output that it shows
	go run ./cmd/hook-sync docs markdown >docs/reference/commands.md.new
	mv docs/reference/commands.md.new docs/reference/commands.md
	go test ./docs -run 'Tutorial|Transcripts' -update

install: install-extras

install-extras: ## Install the man pages, completions and systemd units alone
	install -d '$(SHARE)/bash-completion/completions' '$(SHARE)/zsh/site-functions' \
		'$(SHARE)/fish/vendor_completions.d' '$(SHARE)/man/man1' '$(DESTDIR)$(PREFIX)/lib/systemd/system'
	umask 022 && $(HOOK_SYNC_HERE) docs man '$(SHARE)/man/man1' --date "$$(date -u -d @$(SOURCE_DATE_EPOCH) +%F)"
	umask 022 && $(HOOK_SYNC_HERE) completion bash >'$(SHARE)/bash-completion/completions/hook-sync'
	umask 022 && $(HOOK_SYNC_HERE) completion zsh >'$(SHARE)/zsh/site-functions/_hook-sync'
	umask 022 && $(HOOK_SYNC_HERE) completion fish >'$(SHARE)/fish/vendor_completions.d/hook-sync.fish'
	umask 022 && for unit in hook-sync.service hook-sync@.service; do \
		sed 's|/usr/bin/|$(PREFIX)/bin/|' packaging/$$unit >'$(DESTDIR)$(PREFIX)/lib/systemd/system/'$$unit || exit; \
	done

# What every kind of package holds, under $(DESTDIR)$(PREFIX).
package-files:
	$(if $(DESTDIR),,$(error $@ needs a scratch folder as DESTDIR))
	$(MAKE) install-extras
	GOOS=linux GOARCH=$(ARCH) go build $(RELEASE_FLAGS) -o '$(DESTDIR)$(PREFIX)/bin/hook-sync' ./cmd/hook-sync
	$(HOOK_SYNC_HERE) manifest verify '$(SHIPPED)'
	mkdir -p '$(SHARE)/hook-sync' '$(SHARE)/doc/hook-sync'
	cp -R '$(SHIPPED)' '$(SHARE)/hook-sync/default-hooks'
	GOOS=linux GOARCH=$(ARCH) packaging/licences.sh >'$(SHARE)/doc/hook-sync/copyright'
	install -D -t '$(SHARE)/doc/hook-sync/examples' packaging/prometheus/alerts.yaml packaging/ansible/upgrade.yaml -m 644
	gzip -9n '$(SHARE)'/man/man1/*.1
	chmod -R u=rwX,go=rX '$(SHARE)' '$(DESTDIR)$(PREFIX)/bin'

# snapcraft.yaml calls this.
snap-files:
	$(MAKE) package-files PREFIX=
	cd '$(DESTDIR)' && mv share/hook-sync/default-hooks . && rm lib/systemd/system/*.service && \
		rmdir share/hook-sync lib/systemd/system lib/systemd lib
	install -m 755 snap/local/launch snap/local/refresh '$(DESTDIR)/bin'

snap: ## Pack the snap into dist/, without snapcraft
	mkdir -p '$(DIST)'
	set -e; tree=$$(mktemp -d); trap 'rm -rf "$$tree"' EXIT; \
	GOOS= GOARCH= go run ./packaging/snappack $(ARCH) "$$tree"; \
	chmod -R u=rwX,go=rX "$$tree"; \
	env -u SOURCE_DATE_EPOCH mksquashfs "$$tree" '$(DIST)/hook-sync_$(VERSION)_$(ARCH).snap' \
		-quiet -no-progress -noappend -comp xz -no-fragments -no-xattrs -all-root \
		-mkfs-time $(SOURCE_DATE_EPOCH) -all-time $(SOURCE_DATE_EPOCH)

dist: $(NFPM) ## Build deb and rpm packages, with checksums, into dist/
	NFPM='$(NFPM)' MAKE='$(MAKE)' VERSION='$(VERSION)' MAINTAINER='$(MAINTAINER)' \
		SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) packaging/dist.sh '$(DIST)' $(ARCHES)

test-packages: $(NFPM) ## Test each way to install, with real dpkg, rpm and shells
	NFPM='$(NFPM)' test/packaging/packages.sh $(PARTS)

test-snap: $(NFPM) ## Test under real snapd, systemd and a kubelet, in qemu (slow)
	NFPM='$(NFPM)' test/packaging/snap.sh $(PARTS)

lint-workflows: $(ACTIONLINT) ## Check the GitHub Actions workflows
	$(ACTIONLINT) .github/workflows/*.yml

$(NFPM):
	GOOS= GOARCH= GOBIN=$(@D) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

$(ACTIONLINT):
	GOBIN=$(@D) go install github.com/rhysd/actionlint/cmd/actionlint@$(ACTIONLINT_VERSION)
