.PHONY: bench

# BENCH names areas, such as "engine server", or is "headlines"; without it all are run.
# It draws build/bench.svg.
bench: setup-peers
	@$(MAKE) -s -j$(JOBS) all
	@KERNELHOST=$(BUILD)/kernelhost PYTHONPATH=tests $(PEERS)/bin/python -m bench $(BENCH)
