# Each of this target's inputs gets a process of its own, so its short run has fewer.
fuzz-short-dispatch: $(FUZZER)
	@tests/fuzz/run $< dispatch -seed=1 -runs=300 -use_cmp=0
