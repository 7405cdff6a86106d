# SPDX-License-Identifier: GPL-2.0

# Outside a kernel tree there is no Kconfig to choose the driver.
ifdef KBUILD_EXTMOD
CONFIG_RDMA_ROXIDE := m
endif

obj-$(CONFIG_RDMA_ROXIDE) += roxide.o
obj-$(if $(TEST_MODULES),m) += rdma_pingpong.o rdma_loop.o stamping_nic.o
obj-$(if $(and $(TEST_MODULES),$(filter y,$(CONFIG_KUNIT))),m) += roxide_kunit.o

shim := include-shim/shim.o
trace := include-shim/trace.o
kext := drivers/kext/kext.o
ibcore := drivers/ibcore/ibcore.o
softrdma := drivers/softrdma/softrdma.o
roce := drivers/roce/roce.o
rules := drivers/rules/rules.o
driver := drivers/roxide/roxide.o
pingpong := drivers/pingpong/pingpong.o
loop := drivers/loop/rdma_loop.o
stamping_nic := selftests/modules/stamping_nic.o
kunit := selftests/modules/roxide_kunit.o

roxide-y := $(driver) $(rules) $(roce) $(softrdma) $(ibcore) $(kext) $(shim) $(trace)
rdma_pingpong-y := $(pingpong) $(ibcore) $(kext) $(shim)
rdma_loop-y := $(loop) $(ibcore) $(kext) $(shim)
stamping_nic-y := $(stamping_nic) $(kext) $(shim)
roxide_kunit-y := $(kunit) $(ibcore) $(kext) $(shim)

# $(call crate,OBJECT,LIBRARIES) lets a crate use those libraries and no others.
define crate
RUSTFLAGS_$(1) += -L $(obj) $(addprefix --extern ,$(basename $(notdir $(2))))
$(obj)/$(1): $(addprefix $(obj)/,$(2))
endef

# A library leaves its metadata where the crates that use it look. Several
# modules link it, and Kbuild expects one name in modfile.
define library
$(crate)
RUSTFLAGS_$(1) += --emit=metadata=$(obj)/lib$(basename $(notdir $(1))).rmeta
$(obj)/$(1): private modfile := $(basename $(notdir $(1)))
endef

$(eval $(call library,$(kext)))
$(eval $(call library,$(ibcore),$(kext)))
$(eval $(call library,$(softrdma),$(kext) $(ibcore)))
$(eval $(call library,$(roce)))
$(eval $(call library,$(rules)))
$(eval $(call crate,$(driver),$(kext) $(ibcore) $(softrdma) $(roce) $(rules)))
$(eval $(call crate,$(pingpong),$(kext) $(ibcore)))
$(eval $(call crate,$(loop),$(kext) $(ibcore)))
$(eval $(call crate,$(stamping_nic),$(kext)))
$(eval $(call crate,$(kunit),$(kext) $(ibcore)))

export ROXIDE_DOCTESTS := $(abspath $(obj))/doctests_generated.rs
$(obj)/$(kunit): $(obj)/doctests_generated.rs
targets += doctests_generated.rs

quiet_cmd_doctests = GEN     $@
      cmd_doctests = $(AWK) -f $< \
	$$(find $(addprefix $(src)/drivers/,kext ibcore) -name '*.rs' | sort) > $@

$(obj)/doctests_generated.rs: $(src)/scripts/doctests.awk $(obj)/$(ibcore) FORCE
	$(call if_changed,doctests)

# What drivers/kext/compat.rs supplies unless the `kernel` crate has it.
kernel_has = $(shell grep -qs $(1) $(objtree)/rust/libkernel.rmeta && echo --cfg=KERNEL_HAS_$(1))
RUSTFLAGS_$(kext) += $(call kernel_has,SpinLockIrq)

# The kernel's own list, and the attribute that cfi.bindgen asks for.
$(obj)/$(kext): private rust_allowed_features := \
	arbitrary_self_types,asm_goto,cfi_encoding,generic_arg_infer,used_with_arg

# The wrappers are declared by their definitions, as those of rust/helpers are.
CFLAGS_REMOVE_$(shim) := -Wmissing-prototypes -Wmissing-declarations

# define_trace.h reads trace.h again, by name.
CFLAGS_$(trace) := -I$(src)/include-shim

export KEXT_BINDINGS := $(abspath $(obj))/bindings_generated.rs
$(obj)/$(kext): $(obj)/bindings_generated.rs
targets += bindings_generated.rs
bindgen_parameters := $(wildcard $(src)/include-shim/*.bindgen)

# libclang knows few of GCC's flags, and only these bear on the declarations.
bindgen_target_x86 := x86_64-linux-gnu
bindgen_target_arm64 := aarch64-linux-gnu
bindgen_c_flags = -Wp,-MMD,$(depfile) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) \
	-include $(srctree)/include/linux/compiler_types.h \
	$(filter -D% -std=% -fms-%,$(c_flags)) --target=$(bindgen_target_$(SRCARCH)) \
	-w -fms-extensions -fshort-wchar -funsigned-char -fno-builtin -D__BINDGEN__ -DMODULE

quiet_cmd_bindgen = BINDGEN $@
      cmd_bindgen = set -f; $(BINDGEN) $< -o $@ \
	$$(grep -hv '^$(pound)' $(bindgen_parameters)) -- $(bindgen_c_flags)

$(obj)/bindings_generated.rs: $(src)/include-shim/shim.c $(bindgen_parameters) FORCE
	$(call if_changed_dep,bindgen)
