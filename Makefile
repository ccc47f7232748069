PREFIX ?= /usr/local
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
COMMIT := $(shell git describe --always --dirty --abbrev=12 --exclude='*' 2>/dev/null)
# A release is named after its tag, if the commit has one.
VERSION ?= $(or $(shell git describe --tags --exact-match --dirty 2>/dev/null),$(COMMIT),unknown)
HOST = $(shell go env GOHOSTOS)-$(shell go env GOHOSTARCH)
LDFLAGS := -s -w -X github.com/hfpipe/hfpipe/internal/cli.version=$(COMMIT)
HARBOR := 0.26.0
SCRIPTS := scripts/hf-run scripts/hf-job
COMMANDS := $(notdir $(wildcard cmd/*)) hf-run
SHELL_SCRIPTS = $(shell git grep -lIE '^\#!.*(/| )(ba)?sh$$' -- .ci scripts internal examples test tools ':!*.go' ':!*.txtar')
RELEASE := go run -trimpath ./tools/release
REPRODUCIBLE := -trimpath -buildvcs=false -ldflags '$(LDFLAGS)'

export CGO_ENABLED := 0
# Recipes read the path from the environment, so that spaces and quotes in it stay text. Not every shell expands PREFIX=~/x.
export INSTALL_ROOT := $(DESTDIR)$(if $(filter ~/%,$(firstword $(PREFIX))),$(subst ~/,$(HOME)/,$(PREFIX)),$(PREFIX))

.PHONY: build demo test test-llama lint race fuzz mutate generate schemas bench install uninstall dist clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...
	install $(SCRIPTS) bin/
	$(if $(filter linux-%,$(HOST)),mkdir -p share/hfpipe && $(RELEASE) toolkit $(HOST:linux-%=%) -ldflags '$(LDFLAGS)' >share/hfpipe/toolkit-$(HOST).tar.gz)

demo: build
	@rm -rf build/demo
	@harbor=$$(scripts/install-harbor $(HARBOR)); PATH="$$PWD/bin:$${harbor:+$$harbor/bin:}$$PATH" XDG_DATA_HOME="$$PWD/build/demo" examples/demo.sh build/demo

# -count=1: the tests run built commands, whose changes Go's test cache cannot see.
test:
	@mkdir -p build && : >build/skipped
	HFPIPE_TEST_SKIPS="$$PWD/build/skipped" go test -count=1 -timeout 30m ./...
	@cat build/skipped

# A trial against a real model server. It installs llama.cpp (1 GB) with micromamba, and downloads a small model.
test-llama: build/llama/model.gguf
	HFPIPE_TEST_LLAMA="$$PWD/build/llama" go test -count=1 -v -tags llama -run RealServer ./test/models

build/llama/model.gguf:
	micromamba create -y -q -p "$$PWD/build/llama" -c conda-forge llama.cpp python gguf huggingface_hub safetensors ml_dtypes
	build/llama/bin/python test/models/testdata/make_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct $@

# The linter's cache holds absolute paths, so one that checkouts share reports faults of the others' files.
lint:
	go vet ./...
	GOLANGCI_LINT_CACHE="$$PWD/build/lint-cache" golangci-lint run
	shellcheck $(SHELL_SCRIPTS)
	ruff check --no-cache --line-length 140 --select E,F,W,B,I,UP $(shell git ls-files '*.py')
	mypy --strict --python-version 3.12 --cache-dir build/mypy --python-executable "$$(scripts/install-harbor $(HARBOR))/bin/python" \
		--follow-untyped-imports --follow-imports silent $(shell git ls-files '*.py' ':!*/testdata/*')

race:
	CGO_ENABLED=1 go test -race -short -count=1 ./pkg/bundle ./internal/remote/sshlink ./internal/job/broker

fuzz:
	scripts/fuzz '$(or $(FUZZTIME),5m)' '$(FUZZ)'

mutate:
	go run ./tools/mutate $(AREAS)

generate: schemas build
	PATH="$$PWD/bin:$$PATH" go run ./tools/reference

schemas:
	HFPIPE_TEST_UPDATE=1 go test -count=1 -run 'Schemas|Generated' ./...

bench: build
	PATH="$$PWD/bin:$$PATH" go run ./tools/bench $(BENCH)

# The programs of one platform. Their bytes depend only on the commit and the version of Go.
build/programs/%: FORCE
	rm -rf $@
	GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) GOAMD64=v1 GOARM64=v8.0 GOFLAGS= \
		go build $(REPRODUCIBLE) -o $@/ ./cmd/...
	install $(SCRIPTS) $@/

build/toolkit-linux-%.tar.gz: FORCE
	@mkdir -p build
	GOAMD64=v1 GOARM64=v8.0 GOFLAGS= $(RELEASE) toolkit $* $(REPRODUCIBLE) >$@

# Man pages and completions, as the programs of this machine write them from their flags.
build/manuals: build/programs/$(HOST)
	rm -rf $@ && mkdir -p $@/man/man1 $@/bash-completion/completions $@/zsh/site-functions $@/fish/vendor_completions.d
	for name in $(COMMANDS); do \
		$</$$name --man >$@/man/man1/$$name.1 && \
		$</$$name --completion bash >$@/bash-completion/completions/$$name && \
		$</$$name --completion zsh >$@/zsh/site-functions/_$$name && \
		$</$$name --completion fish >$@/fish/vendor_completions.d/$$name.fish || exit; done

# What an install holds, and an archive too.
build/tree/%: build/programs/% build/manuals build/toolkit-linux-amd64.tar.gz build/toolkit-linux-arm64.tar.gz
	rm -rf $@ && mkdir -p $@/share/hfpipe $@/share/doc/hfpipe
	cp -R $< $@/bin
	cp $(filter %.tar.gz,$^) $@/share/hfpipe/
	cp -R build/manuals/. $@/share/
	cp -R $(wildcard LICENSE README.md docs examples schemas) $@/share/doc/hfpipe/

install: build/tree/$(HOST)
	rm -f "$$INSTALL_ROOT"/share/hfpipe/toolkit-linux-*.tar
	(cd $< && find . -type d) | while read -r dir; do [ -d "$$INSTALL_ROOT/$$dir" ] || install -d "$$INSTALL_ROOT/$$dir" || exit; done
	(cd $< && find . -type f) | while read -r file; do \
		if [ -x "$</$$file" ]; then mode=755; else mode=644; fi; install -m $$mode "$</$$file" "$$INSTALL_ROOT/$$file" || exit; done

uninstall:
	for name in $(notdir $(wildcard cmd/*) $(SCRIPTS)); do rm -f "$$INSTALL_ROOT/bin/$$name"; done
	for name in $(COMMANDS); do for file in man/man1/$$name.1 bash-completion/completions/$$name zsh/site-functions/_$$name \
		fish/vendor_completions.d/$$name.fish; do rm -f "$$INSTALL_ROOT/share/$$file"; done; done
	rm -rf "$$INSTALL_ROOT/share/hfpipe" "$$INSTALL_ROOT/share/doc/hfpipe"

dist/hfpipe-$(VERSION)-%.tar.gz: build/tree/%
	@mkdir -p dist
	$(RELEASE) archive hfpipe-$(VERSION)-$* $< >$@

dist: $(PLATFORMS:%=dist/hfpipe-$(VERSION)-%.tar.gz)
	$(RELEASE) checksums $^ >dist/SHA256SUMS

clean:
	rm -rf bin build dist share
