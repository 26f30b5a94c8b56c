UNIT_TESTS = $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
PYTEST = -m pytest -q -n $(JOBS) --dist loadscope $(PYTEST_FLAGS)

.PHONY: quick test test-sanitized test-build test-unit test-system test-peers

# One path through each part of the product, for the minute after a change.
QUICK = session/test_protocol.py gateway/test_serve_files.py snapshots/test_guide.py

quick:
	@$(MAKE) -s -j$(JOBS) test-build
	@$(MAKE) -s test-unit
	KERNELHOST=$(BUILD)/kernelhost $(PYTHON) $(PYTEST) $(QUICK:%=tests/system/%)

# Everything that Debian's packages alone can test.
test:
	@tools/setup build demo test
	@$(MAKE) -s -j$(JOBS) test-build
	@$(MAKE) -s test-unit test-system

# The same under ASan and UBSan.
test-sanitized:
	@$(MAKE) -s SANITIZE=1 BUILD=$(BUILD)/asan test

test-build: all $(UNIT_TESTS)

$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/assets.o $(PROGRAM) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) $(CHECKS) -pie -o $@ $^ -lcmocka $(LIBS)

test-unit: $(UNIT_TESTS)
	@set -e; for program in $^; do $$program; done

test-system: all
	KERNELHOST=$(BUILD)/kernelhost $(PYTHON) $(PYTEST) tests/system

test-peers: setup-peers
	@$(MAKE) -s -j$(JOBS) all
	PATH=$(PEERS)/bin:$$PATH npm ci --prefix tests/peers --ignore-scripts --no-audit --no-fund --silent
	KERNELHOST=$(BUILD)/kernelhost $(PEERS)/bin/python $(PYTEST) tests/peers
