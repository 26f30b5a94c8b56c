# Tests cgroup version 2 on any x86-64 Debian machine, by booting Debian's Linux under QEMU. The
# kernel's package is downloaded and unpacked, never installed.
.PHONY: test-cgroup2

$(BUILD)/linux/vmlinuz:
	$(RM) -r $(@D) && mkdir -p $(@D)
	cd $(@D) && apt-get download -qq $$(apt-cache depends linux-image-cloud-amd64 | \
		awk '$$1 == "Depends:" { print $$2; exit }')
	cd $(@D) && dpkg-deb --fsys-tarfile *.deb | \
		tar -x --wildcards --transform 's|.*/||;s|^vmlinuz.*|vmlinuz|' '*/vmlinuz-*' '*/overlay.ko*'
	$(RM) $(@D)/*.deb

test-cgroup2: $(BUILD)/kernelhost $(BUILD)/tests/test_jail $(BUILD)/linux/vmlinuz
	KERNELHOST=$(BUILD)/kernelhost $(PYTHON) -m pytest tests/machine
