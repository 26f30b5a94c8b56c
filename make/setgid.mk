# The library that a jail with a setgid folder preloads. Like confine.so, it is never sanitized.
GUESTS += $(BUILD)/guest/setgid.so

$(BUILD)/guest/setgid.so: $(BUILD)/obj/plain/guest/setgid/chmod.o
	@mkdir -p $(@D)
	$(LINK) -shared -s -Wl,--no-undefined -o $@ $^
