# `make` builds build/kernelhost. The other targets are in make/*.mk.

PREFIX ?= /usr/local
BUILD ?= build
PYTHON ?= /usr/bin/python3

CFLAGS ?= -O2 -g
WARNINGS = -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wno-missing-field-initializers
HARDENING = -fPIC -fstack-protector-strong -fstack-clash-protection -fvisibility=hidden \
	$(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),-fcf-protection)
LANGUAGE = -std=gnu11 -D_GNU_SOURCE -iquote .

# SANITIZE=1 builds with ASan and UBSan, which do the work of _FORTIFY_SOURCE themselves.
ifdef SANITIZE
CHECKS = -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
else
CHECKS = -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3
endif

COMPILE := $(CC) $(LANGUAGE) $(WARNINGS) $(if $(WERROR),-Werror) $(HARDENING) $(CPPFLAGS) \
	$(CFLAGS) -ffunction-sections -fdata-sections -ffile-prefix-map=$(CURDIR)=.
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections
LIBS = -lzmq -ljansson -lseccomp -levent_core -levent_openssl -lmicrohttpd -lwslay \
	-lssl -lcrypto -lsqlite3 -lcmark-gfm-extensions -lcmark-gfm -lm \
	-lczmq -lyaml -lzip -lz -lunistring

files = $(sort $(shell find $(wildcard $1) -type f -name '$2'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call files,$1,*.c))

MAIN = $(BUILD)/obj/kernelhost/main.o
COMMON = $(BUILD)/common.a
PROGRAM = $(BUILD)/program.a
GUESTS = $(patsubst guest/%/main.c,$(BUILD)/guest/%,$(wildcard guest/*/main.c))
ASSETS = $(foreach kind,py html css js sql json txt,$(call files,guest notebooks kernelhost,*.$(kind)))

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
.PHONY: all clean

include $(sort $(wildcard make/*.mk))

all: $(BUILD)/kernelhost

# Whole archives, so that a name defined twice is an error and not a silent choice.
$(BUILD)/kernelhost: $(MAIN) $(BUILD)/assets.o $(PROGRAM) $(COMMON)
	$(LINK) $(CHECKS) -pie -o $@ -Wl,--whole-archive $(sort $^) -Wl,--no-whole-archive $(LIBS)

$(COMMON): $(call objects,base protocol sandbox)
	$(RM) $@ && $(AR) qcsT $@ $^

$(PROGRAM): $(filter-out $(MAIN),$(call objects,kernelhost notebooks))
	$(RM) $@ && $(AR) qcsT $@ $^

# Each folder of guest/ with a main.c is a program. Jails get a copy, so it is stripped.
$(BUILD)/guest/%: $$(call objects,guest/$$*) $(COMMON)
	@mkdir -p $(@D)
	$(LINK) $(CHECKS) -pie $(if $(SANITIZE),,-s) -o $@ $^ -l:libunistring.a $(LIBS)

$(BUILD)/assets.o: tools/embed $$(GUESTS) $$(filter-out notebooks/examples/%,$$(ASSETS))
	tools/embed $(BUILD)/ $(filter-out $<,$^) | $(COMPILE) -x c -c -o $@ -

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(CHECKS) -MMD -MP -c -o $@ $<

clean:
	$(RM) -r $(BUILD)

-include $(if $(wildcard $(BUILD)/obj),$(call files,$(BUILD)/obj,*.d))
