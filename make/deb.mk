PACKAGING = $(BUILD)/deb/source
VERSION = $(shell sed -n 's/.*KERNELHOST_VERSION "\(.*\)"/\1/p' base/version.h)

.PHONY: deb

# Debian's tools want debian/ at the top of a tree that they may clean, so they get a copy.
deb:
	$(RM) -r $(BUILD)/deb
	mkdir -p $(PACKAGING)
	cp -R $(filter-out build $(BUILD) tests,$(wildcard *)) deploy/debian $(PACKAGING)
	cp LICENSE $(PACKAGING)/debian/copyright
	printf 'kernelhost (%s) unstable; urgency=medium\n\n  * Version %s.\n\n -- %s  %s\n' \
		$(VERSION) $(VERSION) "$$(sed -n 's/^Maintainer: //p' deploy/debian/control)" \
		"$$(git log -1 --format=%cD 2>/dev/null || date -R)" >$(PACKAGING)/debian/changelog
	cd $(PACKAGING) && MAKEFLAGS= dpkg-buildpackage --build=binary --no-sign
	@ls $(BUILD)/deb/kernelhost_*.deb
