RUFF ?= $(PEERS)/bin/ruff
DENO ?= DENO_NO_UPDATE_CHECK=1 $(PEERS)/bin/deno
MYPY ?= $(PEERS)/bin/mypy

FOLDERS = base protocol sandbox guest notebooks kernelhost tests tools
C_SOURCES = $(call files,$(FOLDERS),*.c)
C_HEADERS = $(call files,$(FOLDERS),*.h)
SCRIPTS = $(call files,kernelhost notebooks tests/peers/clients,*.js)

.PHONY: lint format

# One stamp a file, so that `make -j lint` spreads out and a second run is quick.
$(BUILD)/tidy/%.ok: %.c $(BUILD)/obj/%.o .clang-tidy
	clang-tidy --quiet $< -- $(LANGUAGE) -Xclang -analyzer-config -Xclang mode=shallow 2>/dev/null
	@mkdir -p $(@D) && touch $@

lint: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(C_SOURCES))
	tools/layers
	@clang-format --dry-run --Werror $(C_SOURCES) $(C_HEADERS)
	$(RUFF) check .
	$(RUFF) format --check .
	$(DENO) lint --quiet $(SCRIPTS)
	$(DENO) fmt --check --line-width 100 $(SCRIPTS)
	$(MYPY) $(call files,$(filter-out tests,$(FOLDERS)) docs,*.py)

format:
	@clang-format -i $(C_SOURCES) $(C_HEADERS)
	$(RUFF) format .
	$(DENO) fmt --line-width 100 $(SCRIPTS)
