PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include

.PHONY: install

install: all ## Install the libraries, the header and gdnn.pc under PREFIX
	install -d '$(DESTDIR)$(LIBDIR)/pkgconfig' '$(DESTDIR)$(INCLUDEDIR)'
	install -m 644 include/gdnn.h '$(DESTDIR)$(INCLUDEDIR)'
	install -m 644 $(STATIC) '$(DESTDIR)$(LIBDIR)'
	install -m 755 $(SHARED).$(VERSION) '$(DESTDIR)$(LIBDIR)'
	ln -sf libgdnn.so.$(VERSION) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libgdnn.so'
	sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' \
		-e 's|@VERSION@|$(VERSION)|; s|@PACKAGES@|$(PACKAGES)|; s|@BLAS@|$(BLAS)|' \
		pkgconfig/gdnn.pc.in > '$(DESTDIR)$(LIBDIR)/pkgconfig/gdnn.pc'
