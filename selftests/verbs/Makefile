# SPDX-License-Identifier: GPL-2.0
# Builds the verbs test programs. LINUX is a kernel source tree, for kselftest.h.
# `verbs` runs on whichever provider libibverbs finds. `verbs_direct` adds the
# cases in direct/, and is linked to roxide's provider, which is in PROVIDER_DIR.

LINUX ?= /cache/linux
OUT ?= ../../build/selftests
PROVIDER_DIR ?= ../../build/provider

# Overriding initialisers is how a case changes one default of the fixture.
CFLAGS := -O2 -g -Wall -Wextra -Werror -Wno-override-init -pthread
CPPFLAGS := -D_GNU_SOURCE -MMD -MP -Ilib -I../../drivers/provider/include \
	-isystem $(LINUX)/tools/testing/selftests
LDLIBS := -libverbs -lrdmacm

objects_of = $(patsubst %.c,$(OUT)/verbs.objects/%.o,$(sort $(wildcard $(1:=/*.c))))
programs := $(OUT)/verbs $(OUT)/verbs_direct

all: $(programs)

$(OUT)/verbs: $(call objects_of,lib cases)
$(OUT)/verbs_direct: $(call objects_of,lib cases direct)
$(OUT)/verbs_direct: LDLIBS += -L$(PROVIDER_DIR) -Wl,-rpath,'$$ORIGIN:$(abspath $(PROVIDER_DIR))' -lroxide

$(programs):
	@echo "  LD      $(@F)"
	@$(CC) $(CFLAGS) -o $@ $^ $(LDLIBS)

$(OUT)/verbs.objects/%.o: %.c Makefile
	@echo "  CC      $<"
	@mkdir -p $(@D)
	@$(CC) $(CPPFLAGS) $(CFLAGS) -DTOPIC='"$(*F)"' -c -o $@ $<

-include $(wildcard $(OUT)/verbs.objects/*/*.d)

.PHONY: all
