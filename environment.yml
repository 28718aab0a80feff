name: beamlet
channels: [conda-forge]
dependencies:
  - python=3.11
  - pytorch=2.10.0=cpu_mkl*
  - pyarrow>=24
  - root_base>=6.38
  - yaml
  - libzip
  - jansson
  - openssl
  - c-compiler
  - cxx-compiler
  - cmake
  - ninja
  # Tests and benchmarks
  - cmocka
  - pytest
  - numpy
  - awkward>=2.9
  - uproot
  - hist-base
  - boost-histogram>=1.6
  - pandas
  - pyyaml
  - onnxscript
  - onnxruntime-cpp=*=*cpu*
