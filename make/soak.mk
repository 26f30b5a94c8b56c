# Long runs, which are not part of CI. They print their figures. SCALE=0.1 makes them a tenth as big.

SCALE ?= 1
STRESS = STRESS_SCALE=$(SCALE) KERNELHOST=$(BUILD)/kernelhost $(PYTHON) -m pytest -q -s --timeout=0

.PHONY: soak neighbours growth

soak neighbours growth: all
	$(STRESS) tests/stress/test_$@.py

# Many more of the programs that are cut by a save and a load, on both Pythons.
SEEDS ?= 50
.PHONY: exactness
exactness: all setup-peers
	SNAPSHOT_SEEDS=$(SEEDS) KERNELHOST=$(BUILD)/kernelhost $(PEERS)/bin/python -m pytest -q \
		-k random_cells tests/system/snapshots tests/peers/test_snapshots_peers.py
