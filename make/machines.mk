# Tests in virtual machines, on Debian's Linux under QEMU. All but the first need root, and are too
# long for CI.
.PHONY: test-cgroup2 test-vm test-containers test-aarch64 setup-machines

# The kernel's package is downloaded and unpacked, never installed.
$(BUILD)/linux/vmlinuz:
	$(RM) -r $(@D) && mkdir -p $(@D)
	cd $(@D) && apt-get download -qq $$(apt-cache depends linux-image-cloud-amd64 | \
		awk '$$1 == "Depends:" { print $$2; exit }')
	cd $(@D) && dpkg-deb --fsys-tarfile *.deb | \
		tar -x --wildcards --transform 's|.*/||;s|^vmlinuz.*|vmlinuz|' '*/vmlinuz-*' '*/overlay.ko*'
	$(RM) $(@D)/*.deb

test-cgroup2: $(BUILD)/kernelhost $(BUILD)/tests/test_jail $(BUILD)/linux/vmlinuz
	KERNELHOST=$(BUILD)/kernelhost $(PYTHON) -m pytest tests/machine/test_cgroup2.py

setup-machines:
	@tools/setup build demo test vm machines

# The packages of each Debian system that the tests start from.
ROOT_base = --variant=minbase
ROOT_node = --variant=minbase --include='linux-image-cloud-amd64 tiny-initramfs systemd-sysv \
	dbus-user-session curl iproute2 procps socat podman crun uidmap slirp4netns containerd \
	containernetworking-plugins conntrack iptables dnsmasq-base'
ROOT_arm64 = --variant=extract --architectures=arm64 --include='linux-image-cloud-arm64 dash \
	bash coreutils findutils grep sed util-linux mount libc-bin kmod \
	$(filter-out gcc binutils fonts-%,$(shell tools/setup --list build demo test))'

# In a mount namespace of its own, so that an interrupted run leaves nothing mounted.
$(BUILD)/roots/%: | setup-machines
	$(RM) -r $@.part && mkdir -p $(@D)
	unshare --mount mmdebstrap --quiet $(ROOT_$*) bookworm $@.part
	mv $@.part $@

test-vm: setup-machines deb $(BUILD)/roots/base $(BUILD)/linux/vmlinuz
	KERNELHOST=$(BUILD)/kernelhost $(PYTHON) -m pytest tests/machine/test_package.py

test-containers: setup-machines setup-conda deb $(BUILD)/roots/base $(BUILD)/roots/node
	$(PEERS)/bin/python tests/machine/images.py $(BUILD)
	KERNELHOST=$(BUILD)/kernelhost unshare --net sh -c 'ip link set lo up && \
		$(PEERS)/bin/python -m pytest $(PYTEST_FLAGS) tests/machine/test_podman.py \
		tests/machine/test_kubernetes.py'

ARM64 = $(abspath $(BUILD)/roots/arm64)

# Links to /lib would lead the linker out of that root.
test-aarch64: setup-machines $(BUILD)/roots/arm64
	find $(ARM64)/usr/lib -name '*.so' -lname '/*' -printf '$(ARM64)%l %p\n' | xargs -rL1 ln -sfr
	$(MAKE) -s -j$(JOBS) BUILD=$(BUILD)/aarch64 CC='aarch64-linux-gnu-gcc --sysroot=$(ARM64)' \
		all $(BUILD)/aarch64/tests/test_jail
	KERNELHOST=$(BUILD)/kernelhost $(PYTHON) -m pytest -rP tests/machine/test_aarch64.py
