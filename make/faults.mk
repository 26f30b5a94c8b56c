# A full disk, an I/O error and a kill at every write of stored state, and then at random, of which
# `make test` tries a few; and processes that are stuck.

FAULT_MINUTES ?= 30

.PHONY: test-faults

test-faults: all
	FAULTS=100000 KERNELHOST_FAULT_SECONDS=$$((60 * $(FAULT_MINUTES))) KERNELHOST=$(BUILD)/kernelhost \
		$(PYTHON) -m pytest -q --timeout=0 tests/system/session/test_storage_faults.py \
		tests/system/session/test_faults_in_any_order.py tests/system/grading/test_term_faults.py \
		tests/stress/test_stuck.py
