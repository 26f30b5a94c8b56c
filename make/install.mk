BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
SPECDIR = $(DATADIR)/jupyter/kernels/kernelhost
DOCDIR = $(DATADIR)/doc/kernelhost

.PHONY: install uninstall

# The kernelspec names the program by its full path, since Jupyter's PATH may not hold it.
install: $(BUILD)/kernelhost
	install -D -m 755 $< "$(DESTDIR)$(BINDIR)/kernelhost"
	install -D -m 644 kernelhost/cli/logo.svg "$(DESTDIR)$(SPECDIR)/logo-svg.svg"
	sed 's|\["kernelhost"|["$(BINDIR)/kernelhost"|' kernel.json >"$(DESTDIR)$(SPECDIR)/kernel.json"
	chmod 644 "$(DESTDIR)$(SPECDIR)/kernel.json"
	cd docs && find . -type f -not -name "*.pyc" -exec install -D -m 644 {} "$(abspath $(DESTDIR)$(DOCDIR))/{}" ';'

uninstall:
	$(RM) -r "$(DESTDIR)$(BINDIR)/kernelhost" "$(DESTDIR)$(SPECDIR)" "$(DESTDIR)$(DOCDIR)"
