# SPDX-License-Identifier: GPL-2.0
# The guest suites as a kselftest collection. LINUX is a kernel source tree, and
# PROVIDER_DIR holds roxide's provider, as virtme-config/provider.sh builds it.

LINUX ?= /cache/linux
OUTPUT ?= $(abspath ../build/selftests)
PROVIDER_DIR ?= $(abspath ../build/provider)
EXAMPLES ?= $(abspath ../build/examples)

# kmemleak looks for what the others have leaked, so it comes last.
TEST_PROGS := $(filter-out %/lib.sh %/run.sh %/kmemleak.sh,$(sort $(wildcard guest/*.sh))) guest/kmemleak.sh
# mpicc cannot cross-compile.
TEST_GEN_FILES := set_path send_datagram $(if $(CROSS_COMPILE),,mpi_exchange)
TEST_FILES := $(addprefix guest/,lib.sh lib programs pyverbs wire) \
	$(addprefix $(OUTPUT)/,verbs verbs_direct) \
	$(addprefix $(EXAMPLES)/,remote_memory latency_probe reuse reuse_fixed) \
	$(addprefix $(PROVIDER_DIR)/,libroxide-rdmav*.so libroxide.so.1 loopback bin/roxide-run)
EXTRA_CLEAN := $(addprefix $(OUTPUT)/,verbs verbs_direct verbs.objects)

CFLAGS += -O2 -Wall -Wextra -Werror
vpath %.c guest/programs

include $(LINUX)/tools/testing/selftests/lib.mk

$(OUTPUT)/set_path $(OUTPUT)/send_datagram: LDLIBS += -libverbs
$(OUTPUT)/mpi_exchange: override CC := mpicc
$(TEST_GEN_FILES): | $(OUTPUT)

$(OUTPUT):
	mkdir -p $@

all: verbs_programs example_programs

verbs_programs:
	$(Q)$(MAKE) -C verbs CC='$(CC)' LINUX='$(LINUX)' OUT='$(OUTPUT)' PROVIDER_DIR='$(PROVIDER_DIR)'

example_programs:
	$(Q)$(MAKE) -C ../examples CC='$(CC)' OUT='$(EXAMPLES)' PROVIDER_DIR='$(PROVIDER_DIR)'

# The kernel's runner reads `settings` only from a folder within its own tree.
run_tests: export kselftest_override_timeout := $(shell sed -n 's/^timeout=//p' settings)

# `install` gives the collection alone. This adds it to a tree that has the runner and its list of tests.
install_tree: all
	@test -n '$(INSTALL_PATH)' || { echo "roxide: name a folder with INSTALL_PATH=" >&2; exit 1; }
	@test ! -e '$(INSTALL_PATH)/roxide/Kbuild' || \
		{ echo "roxide: the folder roxide in INSTALL_PATH is a checkout; name another" >&2; exit 1; }
	$(Q)$(MAKE) install INSTALL_PATH='$(INSTALL_PATH)/roxide'
	$(Q)install -D -t '$(INSTALL_PATH)/kselftest' $(selfdir)/kselftest/*
	$(Q)install -t '$(INSTALL_PATH)' $(selfdir)/run_kselftest.sh
	$(Q)touch '$(INSTALL_PATH)/kselftest-list.txt'
	$(Q)sed -i '/^roxide:/d' '$(INSTALL_PATH)/kselftest-list.txt'
	$(Q)$(MAKE) -s emit_tests COLLECTION=roxide >>'$(INSTALL_PATH)/kselftest-list.txt'

.PHONY: verbs_programs example_programs install_tree
