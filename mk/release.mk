# The image, the Helm chart and a whole release. See CONTRIBUTING.md.

# The chart names IMAGE, and "make push" pushes to it.
IMAGE ?= localhost/hook-sync
# CHARTS is where "make push" puts the chart.
CHARTS ?= oci://$(dir $(IMAGE))charts
# A tag may hold neither "~" nor "+", and a chart's version no "~" and only one "+".
TAG = $(subst +,_,$(subst ~,-,$(VERSION)))
CHART_VERSION = $(shell echo '$(VERSION)' | sed 's/~/-/g; s/+/./2')
IMAGE_FILE = $(DIST)/hook-sync_$(subst ~,-,$(VERSION))_image.tar
CHART_FILE = $(DIST)/hook-sync-$(CHART_VERSION).tgz
BINARY ?= $(DIST)/hook-sync_$(VERSION)_linux_$(ARCH)

# These two come built from conda-forge, since Helm takes many minutes to compile.
CRANE_VERSION := 0.21.6
HELM_VERSION := 4.2.0
CRANE ?= $(TOOLS)/crane-$(CRANE_VERSION)/bin/crane
HELM ?= $(TOOLS)/kubernetes-helm-$(HELM_VERSION)/bin/helm
export CRANE HELM
CONDA_CREATE = conda=$$(command -v micromamba || command -v mamba || command -v conda) || \
	{ echo 'This needs micromamba, mamba or conda to fetch $(@F), or its path in CRANE or HELM' >&2; exit 2; }; \
	"$$conda" create --quiet --yes --prefix '$(@D:/bin=)' --override-channels --channel conda-forge

.PHONY: binary image chart release push

binary: ## Build the bare binary of a release into dist/
	GOOS=linux GOARCH=$(ARCH) go build $(RELEASE_FLAGS) -o '$(BINARY)' ./cmd/hook-sync

image: $(CRANE) ## Build the OCI image into dist/, without Docker
	mkdir -p '$(DIST)'
	MAKE='$(MAKE)' VERSION='$(VERSION)' SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) packaging/image.sh '$(IMAGE_FILE)' $(ARCHES)

chart: $(HELM) ## Pack the Helm chart into dist/, set to use the image IMAGE
	set -e; tree=$$(mktemp -d); trap 'rm -rf "$$tree"' EXIT; \
	cp -R packaging/helm/. "$$tree"; \
	sed -i 's|^  repository: .*|  repository: $(IMAGE)|; /"make chart"/d' "$$tree/values.yaml"; \
	find "$$tree" -exec touch -d @$(SOURCE_DATE_EPOCH) {} +; \
	'$(HELM)' package "$$tree" --version '$(CHART_VERSION)' --app-version '$(TAG)' --destination '$(DIST)'

release: ## Build all that a release has into an empty dist/, with checksums
	@[ -z "$$(ls -A '$(DIST)' 2>/dev/null)" ] || { echo '$(DIST) is not empty: run "make clean" first' >&2; exit 2; }
	$(MAKE) dist image chart
	for arch in $(ARCHES); do $(MAKE) binary snap ARCH=$$arch || exit; done
	@# GitHub would rename a file with "~", and its checksum would then not be found.
	cd '$(DIST)' && for file in *~*; do [ ! -e "$$file" ] || mv "$$file" "$$(echo "$$file" | tr '~' -)"; done
	cd '$(DIST)' && LC_ALL=C sha256sum hook-sync* >SHA256SUMS

push: $(CRANE) $(HELM) ## Push the built image to IMAGE, and the built chart to CHARTS
	set -e; layout=$$(mktemp -d); trap 'rm -rf "$$layout"' EXIT; \
	tar -xf '$(IMAGE_FILE)' -C "$$layout"; \
	'$(CRANE)' push "$$layout" '$(IMAGE):$(TAG)'
	'$(HELM)' push $(HELM_PUSH_FLAGS) '$(CHART_FILE)' '$(CHARTS)'

test-automation test-packages test-snap: $(HELM)
test-packages test-snap: $(CRANE)

$(TOOLS)/crane-$(CRANE_VERSION)/bin/crane:
	$(CONDA_CREATE) crane=$(CRANE_VERSION)

$(TOOLS)/kubernetes-helm-$(HELM_VERSION)/bin/helm:
	$(CONDA_CREATE) kubernetes-helm=$(HELM_VERSION)
