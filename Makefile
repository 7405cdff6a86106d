# SPDX-License-Identifier: GPL-2.0

# A guest boots the tree that the command line names.
ifeq ($(origin KDIR),command line)
override KERNEL := own
own_kernel := own-kernel
endif

KDIR ?= /lib/modules/$(shell uname -r)/build
KERNEL ?= stock
IMAGE ?= build/image/roxide.img
BUILD ?= build/host
METADATA ?= build/metadata

# The module must be compiled by the kind of compiler that the kernel was.
compiler = $(if $(LLVM),,$(if $(shell grep -s '^CONFIG_CC_IS_CLANG=y' '$(KDIR)/.config'),CC=clang))
kbuild = packaging/build-module.sh '$(KDIR)' '$(BUILD)' '$(METADATA)' $(compiler)

# Runs a command in the test bed's Debian root, where this folder is /roxide.
enter := virtme-config/enter.sh
machine = env KERNEL='$(KERNEL)' COUNTED='$(COUNTED)' TIMEOUT='$(TIMEOUT)' NICS='$(NICS)' \
	PROVIDER='$(PROVIDER)' CPUS='$(CPUS)' MEMORY='$(MEMORY)'
guest = $(machine) virtme-config/vm.sh

.PHONY: all modules own-kernel guest-modules vm image demo test test-all test-host test-matrix soak \
	kselftest kselftest-install bench profile clean help
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

all: modules
	cp $(BUILD)/*.ko .

modules:
	+@$(kbuild) TEST_MODULES=1

include packaging/install.mk

own-kernel:
	@virtme-config/own-kernel.sh '$(KDIR)' $(compiler)

guest-modules: $(own_kernel)
	@$(enter) virtme-config/modules.sh '$(KERNEL)'

vm: guest-modules
ifdef SCRIPT
	@test -f '$(SCRIPT)' || { echo "roxide: there is no script $(SCRIPT)" >&2; exit 1; }
ifdef HOSTS
	@script=$$(realpath '$(SCRIPT)') && \
		$(machine) virtme-config/ci.sh --dir "$${script%/*}/" --packages '$(PACKAGES)' --hosts '$(HOSTS)' \
		$(if $(DRIVER),--driver '$(DRIVER)') $(if $(MTU),--mtu '$(MTU)') bash "/mnt/share/$${script##*/}"
else
	@script=$$(realpath '$(SCRIPT)') && \
		$(enter) --share "$${script%/*}/" --packages '$(PACKAGES)' $(guest) "/mnt/share/$${script##*/}"
endif
else
	@test -z '$(HOSTS)' || { echo "roxide: HOSTS needs a SCRIPT" >&2; exit 1; }
	@$(enter) --packages '$(PACKAGES)' $(guest)
endif

image: guest-modules
	@mkdir -p "$$(dirname '$(IMAGE)')"
	@$(enter) --work "$$(dirname '$(IMAGE)')" --packages 'mmdebstrap squashfs-tools' env KERNEL='$(KERNEL)' \
		virtme-config/image/pack.sh "/mnt/share/$$(basename '$(IMAGE)')" '$(PACKAGES)'
	@echo 'roxide: $(IMAGE) COMMAND runs a command in a guest that has a link' >&2

demo: COUNTED ?= 1
demo: guest-modules
	@$(enter) virtme-config/programs.sh example_programs
	@$(enter) $(guest) /roxide/scripts/demo.sh

test test-all soak: $(own_kernel)
	@$(enter) env KERNEL='$(if $(filter-out file,$(origin KERNEL)),$(KERNEL))' PROVIDER='$(PROVIDER)' \
		JOBS='$(JOBS)' SEED='$(SEED)' ONLY='$(value ONLY)' QUICK='$(QUICK)' REPEATS='$(REPEATS)' HOG='$(HOG)' \
		LOG_FOLDER='$(LOG_FOLDER)' selftests/run.sh $@ $(TESTS)

test-host:
	@$(enter) cargo test --locked --target-dir build/cargo

test-matrix:
	@selftests/matrix.sh $(TESTS)

kselftest: NICS ?= 1
kselftest: TIMEOUT ?= 10800
kselftest: guest-modules
	@$(enter) make -s -j"$$(nproc)" -C selftests install_tree INSTALL_PATH=/roxide/build/kselftest
	@$(enter) $(guest) -c 'exec env "$$@"' env QUICK='$(QUICK)' \
		/roxide/build/kselftest/run_kselftest.sh $(TESTS:%=--test roxide:%.sh)

kselftest-install: INSTALL_PATH ?= build/kselftest
kselftest-install: guest-modules
	@mkdir -p '$(INSTALL_PATH)'
	@$(enter) --work '$(INSTALL_PATH)' make -s -j"$$(nproc)" -C selftests install_tree INSTALL_PATH=/mnt/share
	@echo 'roxide: $(INSTALL_PATH)/run_kselftest.sh runs the selftests' >&2

bench: guest-modules
	@$(enter) env FILTER='$(value FILTER)' PEERS='$(value PEERS)' MODES='$(MODES)' REPEATS='$(REPEATS)' \
		bench/run.sh

profile: COUNTED ?= 1
profile: CASE ?= send_bw_9000
profile: guest-modules
	@$(enter) $(guest) /roxide/bench/profile.sh $(CASE)
	@$(enter) bench/hotspots.py build/results $(CASE)

clean:
	rm -rf build ./*.ko

help:
	@echo 'make [KDIR=tree]  build roxide.ko for a Rust-enabled Linux 7.2 or later, from its tree or headers'
	@echo 'make install      install the module and the provider [KDIR=] [PREFIX=] [DESTDIR=]'
	@echo 'make uninstall    remove them'
	@echo 'make deb          build Debian packages of them in build/deb'
	@echo 'make demo         move data between two namespaces in a virtual machine'
	@echo 'make test         run the linters, the host tests and a quick form of the guest suites'
	@echo '                  [TESTS="name ..."] [KERNEL=name] [PROVIDER=stock|roxide] [JOBS=n]'
	@echo '                  [ONLY=regex] [QUICK=1] [REPEATS=n] [HOG=1]'
	@echo 'make test-all     run every test in full, on the stock and the debug kernel'
	@echo 'make test-matrix  try each kernel, compiler, architecture and rdma-core [TESTS="name ..."]'
	@echo 'make kselftest    run the guest suites with the kselftest runner [TESTS="name ..."] [QUICK=1]'
	@echo 'make kselftest-install'
	@echo '                  install them, and run_kselftest.sh, in INSTALL_PATH=folder'
	@echo 'make test-host    run only the tests that need no virtual machine'
	@echo 'make test-install the long form of the tests of installation'
	@echo 'make soak         the long form of the fault, teardown and fuzz tests'
	@echo 'make bench        compare with rxe; FILTER=regex picks cases'
	@echo '                  [PEERS=regex] [MODES=counted|wall] [REPEATS=n]'
	@echo 'make profile      show where the time goes in a benchmark; CASE=name picks it'
	@echo 'make vm           a shell in the virtual machine, or with SCRIPT=file run that there'
	@echo '                  [KERNEL=stock|debug|rt|rt-debug|cloud|16k|64k] [SERIES=7.2] [KDIR=tree]'
	@echo '                  [GUEST_ARCH=arm64] [GUEST_RDMA_CORE=65] [PROVIDER=stock|roxide]'
	@echo '                  [COUNTED=1] [TIMEOUT=seconds] [NICS=1] [CPUS=n] [MEMORY=size]'
	@echo '                  [PACKAGES="name ..."] [HOSTS=n [DRIVER=rxe] [MTU=bytes]]'
	@echo 'make image        pack a guest into one file, for CI [IMAGE=file] [PACKAGES="name ..."]'
	@echo 'make clean        remove what was built here, but not the cache'
