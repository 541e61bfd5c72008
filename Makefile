CONDA_BIN = $(or $(PENSTOCK_TOOLS),/var/tmp/penstock-tools-$(shell id -u))/conda/bin

.PHONY: demo test soak mutants matrix fuzz installed node bench lint generate tools

demo: tools
	@cargo build --locked --workspace --all-targets
	@"$${CARGO_TARGET_DIR:-target}/debug/demo"

# The tests mostly wait for servers, so more of them run at once than there are cores.
test: tools
	@e2e/scripts/released.sh >/dev/null
	RUST_TEST_THREADS=$${RUST_TEST_THREADS:-8} cargo test --locked --workspace --no-fail-fast

# FAULTS is for each of the four pairings. SEED picks another history, and PAIRING=4 runs only the fourth.
soak: tools
	PAIRINGS=4 FAULTS=$(or $(FAULTS),250) cargo test --locked --workspace --test e2e soak:: -- --nocapture

mutants matrix installed: tools
	e2e/scripts/$@.sh

# Feeds, Sinks and Backfills on a real node, and against other people's clients. It leaves a screenshot in target/tmp.
node:
	@CLIENTS=1 e2e/scripts/tools.sh
	RUST_TEST_THREADS=$${RUST_TEST_THREADS:-2} cargo test --locked --workspace --test e2e -- --ignored --skip values::

fuzz:
	CASES=$(or $(CASES),2000000) cargo test --locked --workspace --bin penstock fuzzed

# `make bench ONLY='copy bulk'` runs only those workloads.
bench: tools
	cargo build --locked --release --workspace
	"$${CARGO_TARGET_DIR:-target}/release/bench" $(ONLY)

lint: tools
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	cargo check --locked --workspace
	$(CONDA_BIN)/shellcheck --external-sources .ci/run config/image/*.sh e2e/scripts/*.sh
	$(CONDA_BIN)/actionlint -shellcheck $(CONDA_BIN)/shellcheck .github/workflows/*
	$(CONDA_BIN)/cargo-deny --locked check licenses
	git apply --check e2e/mutants/*.patch

generate: tools
	PENSTOCK_GENERATE=1 cargo test --locked --workspace --test generated
	{ echo '# Made by `make generate`. Do not edit.'; \
	  $(CONDA_BIN)/helm template penstock charts/penstock --namespace penstock --kube-version 1.34 --set crds.install=false; \
	} | grep -v -e '^# Source:' -e 'managed-by: Helm' > config/default/operator.yaml

tools:
	@e2e/scripts/tools.sh
