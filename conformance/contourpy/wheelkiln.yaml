packages: [lib/contourpy]
exclude: [meson.build, "*.in"]
version: {file: lib/contourpy/_version.py}
extensions:
  contourpy._contourpy:
    sources: [src/*.cpp]
    defines: {CONTOURPY_VERSION: 1.3.3}
    deps: [pybind11]
generate:
  lib/contourpy/util/_build_config.py:
    template: lib/contourpy/util/_build_config.py.in
    # Most keys describe Meson, and stay empty.
    values: [contourpy_version=1.3.3, meson_backend=ninja, buildtype=release, cpp_std=c++17,
      python_version, python_install_dir, python_path, meson_version, mesonpy_version, build_dir,
      source_dir, cross_build, build_options, debug, optimization, vsenv, b_ndebug, b_vscrt,
      compiler_name, compiler_version, linker_id, compile_command, host_cpu, host_cpu_family,
      host_cpu_endian, host_cpu_system, build_cpu, build_cpu_family, build_cpu_endian,
      build_cpu_system, pybind11_version]
