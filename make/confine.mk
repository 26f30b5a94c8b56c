# The library that a template loads. A Python interpreter cannot host a sanitizer's runtime, so it
# has objects of its own that are never sanitized.
CONFINE_SOURCES = guest/confine/enter.c guest/confine/fork_into_jail.c sandbox/confine.c \
	sandbox/landlock.c sandbox/privilege.c base/base.c base/error.c base/packet.c

GUESTS += $(BUILD)/guest/confine.so

$(BUILD)/guest/confine.so: $(CONFINE_SOURCES:%.c=$(BUILD)/obj/plain/%.o)
	@mkdir -p $(@D)
	$(LINK) -shared -s -Wl,--no-undefined -o $@ $^

$(BUILD)/obj/plain/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3 -MMD -MP -c -o $@ $<
