WALK_MINUTES ?= 30

.PHONY: walk

# The long form of tests/system/dialects/test_any_requests.py, under ASan and UBSan.
walk:
	@$(MAKE) -s -j$(JOBS) SANITIZE=1 BUILD=$(BUILD)/asan all
	KERNELHOST=$(BUILD)/asan/kernelhost KERNELHOST_WALK_SECONDS=$$((60 * $(WALK_MINUTES))) \
		$(PYTHON) -m pytest -q tests/system/dialects/test_any_requests.py
