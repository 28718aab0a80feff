name: beamlet
channels: [conda-forge]
dependencies:
  - python=3.13
  - pytorch=2.10.0=cpu_mkl*
  - pyarrow>=24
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
  - pandas
  - pyyaml
  - onnxscript
  - onnxruntime-cpp=*=*cpu*
