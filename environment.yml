# conda-forge's compiler and libraries for building Millstream. See docs/install.md.
name: millstream
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake>=3.25
  - ninja
  - ccache
  - pkg-config
  - cli11
  - isa-l
  - leveldb
  - libabseil
  - libhwy
  - libprotobuf
  - nlohmann_json
  - onednn>=3
  - spdlog
  - tbb-devel
  - zlib
  # For the tests and benchmarks.
  - benchmark
  - gtest
