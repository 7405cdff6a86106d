# SPDX-License-Identifier: GPL-2.0

obj-m += roxide.o
obj-$(if $(TEST_MODULES),m) += rdma_pingpong.o stamping_nic.o

engine := drivers/roce/roce.o
abstractions := drivers/rdma/rdma.o
driver := drivers/roxide/roxide.o
pingpong := drivers/pingpong/pingpong.o
stamping_nic := selftests/modules/stamping_nic.o
shim := $(addprefix include-shim/,memory.o netdev.o sync.o udp.o verbs.o)

roxide-y := $(driver) $(abstractions) $(engine) $(shim)
rdma_pingpong-y := $(pingpong) $(abstractions) $(shim)
stamping_nic-y := $(stamping_nic) $(abstractions) $(shim) include-shim/testing.o

# A library crate leaves its metadata where the crates that use it look.
RUSTFLAGS_$(engine) := --emit=metadata=$(obj)/libroce.rmeta
RUSTFLAGS_$(abstractions) := --emit=metadata=$(obj)/librdma.rmeta
RUSTFLAGS_$(driver) := -L $(obj) --extern rdma --extern roce
$(obj)/$(driver): $(obj)/$(abstractions) $(obj)/$(engine)
RUSTFLAGS_$(pingpong) := -L $(obj) --extern rdma
RUSTFLAGS_$(stamping_nic) := -L $(obj) --extern rdma
$(obj)/$(pingpong) $(obj)/$(stamping_nic): $(obj)/$(abstractions)

# Every module links the abstractions, and Kbuild expects one name here.
$(obj)/$(abstractions): private modfile := rdma

export RDMA_BINDINGS := $(abspath $(obj))/bindings_generated.rs
$(obj)/$(abstractions): $(obj)/bindings_generated.rs
targets += bindings_generated.rs

# libclang knows few of GCC's flags, and only these bear on the declarations.
bindgen_target_x86 := x86_64-linux-gnu
bindgen_target_arm64 := aarch64-linux-gnu
bindgen_c_flags = -Wp,-MMD,$(depfile) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) \
	-include $(srctree)/include/linux/compiler_types.h \
	$(filter -D% -std=% -fms-%,$(c_flags)) --target=$(bindgen_target_$(SRCARCH)) \
	-w -fms-extensions -fshort-wchar -funsigned-char -fno-builtin -D__BINDGEN__ -DMODULE

quiet_cmd_bindgen = BINDGEN $@
      cmd_bindgen = set -f; $(BINDGEN) $< -o $@ \
	$$(grep -v '^$(pound)' $(src)/include-shim/bindgen_parameters) -- $(bindgen_c_flags)

$(obj)/bindings_generated.rs: $(src)/include-shim/shim.h $(src)/include-shim/bindgen_parameters FORCE
	$(call if_changed_dep,bindgen)
