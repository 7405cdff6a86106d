# SPDX-License-Identifier: GPL-2.0
# Installation and packages: see Documentation/install.md.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
PROVIDER_BUILD ?= build/host/provider

installer = env DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' LIBDIR='$(LIBDIR)' packaging/install.sh

.PHONY: roxide provider install install-module install-provider uninstall deb test-install

# Without the modules that only the tests use.
roxide:
	+@$(kbuild)

provider:
ifeq ($(RDMA_CORE),)
	@packaging/rdma-core-source.sh build/rdma-core
endif
	@drivers/provider/build.sh '$(or $(RDMA_CORE),build/rdma-core)' '$(PROVIDER_BUILD)'
	@CARGO_TARGET_DIR="$${CARGO_TARGET_DIR:-$$(realpath '$(PROVIDER_BUILD)')/cargo}" \
		tools/roxide-run/build.sh '$(PROVIDER_BUILD)/bin'

# Nothing is installed until both are built.
install: provider roxide install-module install-provider

install-module: roxide
	@$(installer) module '$(BUILD)/roxide.ko' "$$(cat '$(KDIR)/include/config/kernel.release')"

install-provider: provider
	@$(installer) provider '$(PROVIDER_BUILD)'

uninstall:
	@$(installer) remove

deb: provider
	@packaging/deb.sh '$(PROVIDER_BUILD)' build/deb

test-install:
	@$(enter) selftests/install/run.sh full
