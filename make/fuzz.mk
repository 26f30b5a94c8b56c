# libFuzzer under ASan and UBSan. FUZZ names targets, such as "json html"; without it all are run.
# A finding is saved in build/fuzz, and `FUZZ_TARGET=json build/fuzz/fuzzer FILE` replays it.

FUZZ ?= $(notdir $(wildcard tests/fuzz/seeds/*))
FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang

FUZZER = $(BUILD)/fuzz/fuzzer
FUZZ_CHECKS = -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all

# Only the parsers are instrumented: the modules whose headers the targets include, and these.
# Whatever else they refer to comes from the ordinary build.
FUZZED = $(sort $(call files,tests/fuzz notebooks base,*.c) kernelhost/profile/option_values.c \
	$(wildcard $(shell sed -n 's/^.include "\(.*\)\.h"/\1.c/p' tests/fuzz/*.c)))

.PHONY: fuzz test-fuzz

$(BUILD)/obj/fuzz/%.o: %.c
	@mkdir -p $(@D)
	$(FUZZ_CC) $(LANGUAGE) $(FUZZ_CHECKS) -MMD -MP -c -o $@ $<

$(FUZZER): $(FUZZED:%.c=$(BUILD)/obj/fuzz/%.o) $(BUILD)/assets.o $(PROGRAM) $(COMMON)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FUZZ_CHECKS) -rdynamic -o $@ $^ $(LIBS)

# The long run keeps its corpus, so that the next one goes on from there.
fuzz: $(FUZZ:%=fuzz-long-%)
fuzz-long-%: $(FUZZER)
	@mkdir -p $(BUILD)/fuzz/corpus/$*
	@tests/fuzz/run $< $* -max_total_time=$(FUZZ_SECONDS) $(BUILD)/fuzz/corpus/$*

# The same inputs every time: the seeds, then a fixed number of mutations from a fixed random seed.
test-fuzz: $(FUZZ:%=fuzz-short-%)
fuzz-short-%: $(FUZZER)
	@tests/fuzz/run $< $* -seed=1 -runs=3000 -use_cmp=0
