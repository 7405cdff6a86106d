# SPDX-License-Identifier: GPL-2.0
name: Run RDMA tests on roxide
description: Runs a script in a virtual machine that has RDMA links ready.

inputs:
  run:
    description: The script, which starts in the workspace.
    required: true
  options:
    description: Options for the image, such as `--hosts 2 --results results`.
    default: ''
  packages:
    description: Debian 13 packages to add to the guest.
    default: ''

runs:
  using: composite
  steps:
    - id: image
      shell: bash
      env:
        PACKAGES: ${{ inputs.packages }}
      run: echo "key=$("$GITHUB_ACTION_PATH/run.sh" key)" >>"$GITHUB_OUTPUT"
    - uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/roxide-image
        key: roxide-${{ steps.image.outputs.key }}
    - shell: bash
      env:
        FOLDER: ${{ runner.temp }}/roxide-image
        OPTIONS: ${{ inputs.options }}
        PACKAGES: ${{ inputs.packages }}
        SCRIPT: ${{ inputs.run }}
      run: |
        sudo apt-get update && sudo apt-get install -y --no-install-recommends qemu-system-x86
        [ ! -e /dev/kvm ] || sudo setfacl -m "u:$USER:rw" /dev/kvm
        AS_ROOT=sudo "$GITHUB_ACTION_PATH/run.sh" run
