# gdnn as its users meet it: installed, in a folder outside the checkout, which $(HOSTS) links to.
# Each script here is a target, test-hosts-NAME.

HOSTS := $(BUILD)/hosts
HOST_TESTS_ON_INSTALLED := limits exports header link cmake cpp python rust fortran mpi
HOST_TESTS_WITH_OWN_BUILD := git staged musl cross
HOST_TESTS := $(addprefix test-hosts-,$(HOST_TESTS_ON_INSTALLED) $(HOST_TESTS_WITH_OWN_BUILD))
# Debian's packages of cffi and NumPy are for its own interpreter.
HOST_PYTHON ?= /usr/bin/python3
RUN_HOST_SCRIPT = DATA='$(DATA)' HOST_PYTHON='$(HOST_PYTHON)' tests/hosts/run $(HOSTS)

.PHONY: test-hosts $(HOST_TESTS) clean-hosts

$(HOSTS)/installed: Makefile $(wildcard include/* src/*.map src/*/* pkgconfig/*.in pkgconfig/install.mk)
	$(MAKE) clean-hosts dist
	ln -s "$$(mktemp -d -t gdnn-hosts.XXXXXX)" $(HOSTS)
	cp $(TARBALL) $(HOSTS)/gdnn.tar.gz
	$(RUN_HOST_SCRIPT) tarball
	touch $@

$(HOST_TESTS): test-hosts-%: $(HOSTS)/installed
	$(RUN_HOST_SCRIPT) $*

test-hosts: ## Install outside the checkout, and use that from C, C++, Python, Rust, Fortran and MPI
	$(MAKE) clean-hosts
	$(MAKE) $(HOST_TESTS)
	$(MAKE) clean-hosts

clean: clean-hosts
clean-hosts:
	@case "$$(readlink $(HOSTS))" in */gdnn-hosts.??????) rm -rf "$$(readlink $(HOSTS))" $(HOSTS) ;; esac
