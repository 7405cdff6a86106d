#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Runs the image under KVM, inside a guest. An emulated processor can virtualise even where
# the host's cannot.

set -eu

modprobe kvm_amd || modprobe kvm_intel
export KVM_SECONDS=600
bash /roxide/build/image/roxide.img --dir /tmp --memory 1G --cpus 1 sh -ec 'dmesg | grep "Hypervisor detected: KVM"; ibv_devinfo'
