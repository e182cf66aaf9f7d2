# Installing, and the source tarball. Each folder may be given in capitals or under its GNU name.

prefix ?= /usr/local
PREFIX ?= $(prefix)
exec_prefix ?= $(PREFIX)
libdir ?= $(exec_prefix)/lib
includedir ?= $(PREFIX)/include
LIBDIR ?= $(libdir)
INCLUDEDIR ?= $(includedir)

INSTALL ?= install
INSTALL_PROGRAM ?= $(INSTALL)
INSTALL_DATA ?= $(INSTALL) -m 644
STRIP ?= $(shell $(CC) -print-prog-name=strip)

.PHONY: install install-strip uninstall dist distclean

# Under LIBDIR, each from the template of its name.
DESCRIPTIONS := pkgconfig/gdnn.pc cmake/gdnn/gdnn-config.cmake cmake/gdnn/gdnn-config-version.cmake
substitute = -e $(call quote,s|@$(1)@|$(subst |,\|,$(subst &,\&,$($(1))))|g)
TEMPLATE_NAMES := PREFIX LIBDIR INCLUDEDIR VERSION SONAME PACKAGES BLAS DEPENDENCY_LIBS
TARGET_LIBDIR = $(call quote,$(DESTDIR)$(LIBDIR))
TARGET_INCLUDEDIR = $(call quote,$(DESTDIR)$(INCLUDEDIR))

install: all ## Install the libraries, the header, and files for pkg-config and CMake under PREFIX
	umask 022 && mkdir -p $(TARGET_INCLUDEDIR) $(TARGET_LIBDIR)/pkgconfig $(TARGET_LIBDIR)/cmake/gdnn
	$(INSTALL_DATA) include/gdnn.h $(TARGET_INCLUDEDIR)
	$(INSTALL_DATA) $(STATIC) $(TARGET_LIBDIR)
	$(INSTALL_PROGRAM) $(SHARED).$(VERSION) $(TARGET_LIBDIR)
	ln -sf libgdnn.so.$(VERSION) $(TARGET_LIBDIR)/$(SONAME)
	ln -sf $(SONAME) $(TARGET_LIBDIR)/libgdnn.so
	for file in $(DESCRIPTIONS); do \
		sed $(foreach name,$(TEMPLATE_NAMES),$(call substitute,$(name))) pkgconfig/$${file##*/}.in \
			> $(TARGET_LIBDIR)/$$file && chmod 644 $(TARGET_LIBDIR)/$$file || exit; \
	done

install-strip: install
	$(STRIP) --strip-unneeded $(TARGET_LIBDIR)/libgdnn.so.$(VERSION)
	$(STRIP) --strip-debug $(TARGET_LIBDIR)/libgdnn.a

uninstall: ## Remove what `make install` put there
	rm -f $(TARGET_INCLUDEDIR)/gdnn.h
	for file in libgdnn.a libgdnn.so $(SONAME) libgdnn.so.$(VERSION) $(DESCRIPTIONS); do \
		rm -f $(TARGET_LIBDIR)/$$file || exit; \
	done
	[ ! -d $(TARGET_LIBDIR)/cmake/gdnn ] || rmdir $(TARGET_LIBDIR)/cmake/gdnn

TARBALL := $(BUILD)/gdnn-$(VERSION).tar.gz
DISTRIBUTED := Makefile LICENSE README.md include src examples tests docs pkgconfig .ci .clang-* .gitignore

dist: ## Pack the sources into build/gdnn-VERSION.tar.gz
	@mkdir -p $(BUILD)
	tar -czf $(TARBALL) --sort=name --owner=0 --group=0 --numeric-owner --exclude=__pycache__ --exclude='.*_cache' \
		--transform 's|^|gdnn-$(VERSION)/|S' $(wildcard $(DISTRIBUTED))

distclean: clean
