# A full disk, an I/O error and a kill at every write of stored state, of which `make test` tries a
# few; and processes that are stuck.

.PHONY: test-faults

test-faults: all
	FAULTS=100000 KERNELHOST=$(BUILD)/kernelhost $(PYTHON) -m pytest -q --timeout=0 \
		tests/system/session/test_storage_faults.py tests/stress/test_stuck.py
