# yaml-language-server: $schema=matrix.schema.json
# The stacks that tox, --stack, `opfarm check --run` and `opfarm bisect` build. docs/stacks.md explains each key.
stacks:
  # CPU
  - framework: torch
    versions: [2.1.2]
    device: cpu
    python: ">=3.8,<3.12"
    pins: [numpy<2, setuptools<70]  # torch.compile imports pkg_resources.packaging
  - framework: torch
    versions: [2.13.0]
    device: cpu
  - framework: jittor
    versions: [1.3.7.16, 1.3.8.5, 1.3.9.14]
    device: cpu
    python: ">=3.8,<3.12"
    pins: [numpy<2]
  - framework: jittor
    versions: [1.3.10.0, 1.3.11.0]
    device: cpu
    pins: [numpy<2]
    latest: jittor

  # NVIDIA
  - framework: torch
    versions: [2.1.2]
    device: cuda
    python: ">=3.8,<3.12"
    pins: [numpy<2, setuptools<70]
  - framework: torch
    versions: [2.13.0]
    device: cuda
  - framework: jittor
    versions: [1.3.10.0, 1.3.11.0]
    device: cuda
    pins: [numpy<2]
    settings: {downloads: on}

  # Ascend. Each CANN release has its own prefix, given to its installer as --install-path.
  # NNAL holds the ATB ops, from 8.0.RC2 on. Its script cannot ask a torch that is not installed yet for the C++ ABI.
  - &cann-8-0
    framework: torch
    versions: [2.1.0]
    device: npu
    label: 310p-cann8.0.rc1
    chip: 310P
    python: 3.10
    pins: [torch_npu==2.1.0.post3, numpy<2, setuptools<70, attrs, decorator, psutil, pyyaml, scipy]
    expect: {cann: 8.0.RC1}
    activate: [/usr/local/Ascend/8.0.RC1/ascend-toolkit/set_env.sh]
  - <<: *cann-8-0
    label: 310p-cann8.0.rc1-nojit
    settings: {jit_compile: off}
  - <<: *cann-8-0
    label: 910b-cann8.0.rc1
    chip: A2
  - &cann-8-2
    framework: torch
    versions: [2.1.0]
    device: npu
    label: 310p-cann8.2.rc1
    chip: 310P
    python: 3.10
    pins: [torch_npu==2.1.0.post13, numpy<2, setuptools<70, attrs, decorator, psutil, pyyaml, scipy]
    expect: {cann: 8.2.RC1}
    activate:
      - /usr/local/Ascend/8.2.RC1/ascend-toolkit/set_env.sh
      - optional /usr/local/Ascend/8.2.RC1/nnal/atb/set_env.sh --cxx_abi=0
  - <<: *cann-8-2
    label: 910b-cann8.2.rc1
    chip: A2
  - &cann-9-1
    framework: torch
    versions: [2.10.0]
    device: npu
    label: 310p-cann9.1.0
    chip: 310P
    python: ">=3.10,<3.13"
    pins: [torch_npu==2.10.0.post4, numpy<2, attrs, decorator, psutil, pyyaml, scipy]
    expect: {cann: 9.1.0}
    activate:
      - /usr/local/Ascend/9.1.0/cann/set_env.sh
      - optional /usr/local/Ascend/9.1.0/nnal/atb/set_env.sh --cxx_abi=1
  - <<: *cann-9-1
    label: 910b-cann9.1.0
    chip: A2
  - framework: jittor
    versions: [1.3.11.0]
    device: npu
    label: 910b-cann8.2.rc1
    chip: A2
    pins: [numpy<2]
    expect: {cann: 8.2.RC1}
    activate: [/usr/local/Ascend/8.2.RC1/ascend-toolkit/set_env.sh]

  # Hygon DCU. Its PyTorch is on no package index: put the vendor's wheels and their dependencies in the folder.
  - framework: torch
    versions: [2.3.0]
    device: dcu
    label: dtk24.04.3
    python: 3.10
    pins: [numpy<2]
    wheels: /opt/wheels/dtk-24.04.3
    expect: {dtk: 24.04.3}
    activate: [/opt/dtk-24.04.3/env.sh]
  - framework: jittor
    versions: [1.3.11.0]
    device: dcu
    label: dtk24.04.3
    pins: [numpy<2]
    expect: {dtk: 24.04.3}
    activate: [/opt/dtk-24.04.3/env.sh]

  # Behind a launcher: the stack is already installed there, and the paths are that side's. See docs/launchers.md.
  - framework: torch
    versions: [2.1.0]
    device: npu
    label: mindie
    launcher: docker exec -i mindie
    activate:
      - /usr/local/Ascend/ascend-toolkit/set_env.sh
      - optional /usr/local/Ascend/nnal/atb/set_env.sh
      - /usr/local/Ascend/mindie/set_env.sh
  - framework: torch
    versions: [2.3.0]
    device: dcu
    label: slurm
    launcher: srun --partition=dcu --gres=dcu:1 --ntasks=1 --cpus-per-task=4 --mem=32G --time=4:00:00 --unbuffered
    activate: [module load compiler/dtk/24.04.3]
    interpreter: ~/envs/torch2.3.0/bin/python
    expect: {dtk: 24.04.3}

  # A device compiler and no card
  - framework: jittor
    versions: [1.3.5.36, 1.3.5.37, 1.3.6.3, 1.3.6.4, 1.3.11.0]
    device: dcu
    compile_only: gfx900
    pins: [numpy<2]
  - framework: jittor
    versions: [1.3.6.3, 1.3.6.4, 1.3.11.0]
    device: cuda
    compile_only: sm_80
    pins: [numpy<2]
