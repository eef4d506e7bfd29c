#!/usr/bin/env bash
# Usage: consume.sh WAY. Builds and runs consumer/ against the finished build in $BUILD.
# CMakeLists.txt sets the environment.
set -euxo pipefail
here=$SOURCE/tests/package
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

skip_without() { command -v "$1" || exit 77; }

# Whatever works in $prefix afterwards does not depend on where it was installed.
install_and_move() {
  prefix=$work/moved
  for component in runtime development; do
    cmake --install "$BUILD" --component $component --prefix "$work/first" >/dev/null
  done
  mv "$work/first" "$prefix"
}

check_programs() {
  [[ $("$1/cxx_consumer") == "[-1, -2] oneDNN: $ONEDNN" ]]
  [[ $("$1/c_consumer") == "y is a Neg" ]]
}

check_command() {
  [[ $("$prefix/bin/millstream" run "$here/consumer/negate.pbtxt" --feed 'x=[1,2]' --fetch y) == \
    *"[-1, -2]"* ]]
}

# Names only the two programs, which must bring the plug-ins with them.
build_consumer() {
  skip_without ninja
  cmake -S "$here/consumer" -B consumer -G Ninja "$@"
  cmake --build consumer --target cxx_consumer c_consumer older_code >consumer/log ||
    { cat consumer/log && exit 1; }
  check_programs consumer
}

build_as_part_of_consumer() {
  build_consumer -DMILLSTREAM_CUDA=OFF -DMILLSTREAM_ONEDNN="$ONEDNN" \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$here/reuse_object.sh" "$@"
  [[ $(ctest --test-dir consumer -N) == *"Total Tests: 0"* ]]
  cmake --install consumer --prefix "$work/parent"
  [[ ! -e $work/parent ]]
}

case $1 in
  headers)
    install_and_move
    compile=("$CXX" -std=c++20 -I "$prefix/include" -Wall -Wextra -Wpedantic -Werror -x c++)
    find "$prefix/include" -name '*.h' | sort >headers
    grep -q executor/session.h headers
    # They include no library but Abseil and the standard one, and each compiles alone.
    xargs -a headers grep '^#include <.*[/.]' | grep -v '<absl/\|<std[a-z]*\.h>' && exit 1
    xargs -a headers -I {} -P "$(nproc)" "${compile[@]}" -fsyntax-only -include {} /dev/null
    ;;
  find_package)
    install_and_move
    check_command
    build_consumer -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_BUILD_TYPE=Debug
    ;;
  pkg_config)
    skip_without pkg-config
    install_and_move
    export PKG_CONFIG_PATH=$prefix/$LIBDIR/pkgconfig
    rpath=-Wl,-rpath,$(pkg-config --variable=libdir millstream)
    # shellcheck disable=SC2046
    {
      "$CXX" -std=c++20 "$here/consumer/main.cc" -o cxx_consumer "$rpath" \
        $(pkg-config --cflags --libs millstream)
      "$CC" "$here/consumer/main.c" -o c_consumer "$rpath" \
        $(pkg-config --cflags --libs millstream_tf)
    }
    check_programs .
    ;;
  add_subdirectory)
    build_as_part_of_consumer -DFROM_FOLDER="$SOURCE"
    ;;
  fetch_content)
    # A repository of the sources as they are now, since they must match the objects.
    skip_without git
    git init -q -b main repository
    snapshot=(git -C "$SOURCE" --git-dir="$work/repository/.git" --work-tree="$SOURCE")
    "${snapshot[@]}" add CMakeLists.txt core resources devices ops executor
    "${snapshot[@]}" -c user.name=test -c user.email=test -c commit.gpgsign=false commit -qm Sources
    build_as_part_of_consumer -DFROM_GIT="file://$work/repository" -DCMAKE_BUILD_TYPE=Debug
    ;;
  deb)
    skip_without dpkg-shlibdeps
    dpkg-query -S "$(realpath "$CXX")" || exit 77 # A .deb is for builds on Debian's own packages.
    cpack --config "$BUILD/CPackConfig.cmake" -B .
    depends=$(dpkg-deb --field millstream_*.deb Depends)
    [[ $depends == *libprotobuf* && $depends == *libabsl-dev* ]]
    [[ ! $depends =~ cuda|cublas|mpi|millstream ]]
    dpkg-deb --extract millstream_*.deb root
    prefix=$work/root/usr
    if [[ -e $prefix/$LIBDIR/libmillstream_mpi.so ]]; then
      [[ $(dpkg-deb --field millstream_*.deb Recommends) == *mpi* ]]
    fi
    check_command
    # As on Debian, where /lib is a link to /usr/lib and there is no /include.
    ln -s usr/lib root/lib
    build_consumer -DCMAKE_PREFIX_PATH="$work/root" -DCMAKE_BUILD_TYPE=Release
    ;;
esac
