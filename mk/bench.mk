# See docs/explanation/benchmark.md.

.PHONY: bench

bench: build ## Measure hook-sync beside rpm, dpkg, rsync and kubectl
	@TOOLS='$(TOOLS)' test/bench/run.sh bin/hook-sync $(PARTS)
