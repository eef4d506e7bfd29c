#!/usr/bin/env bash
# A compiler launcher that saves building Millstream again as part of another project: it copies
# the object file that the build in $BUILD has made. A few files are
# still compiled, with the parent's flags.
set -euo pipefail
command=" $* "
if [[ $command =~ \ -MF\ ([^ ]+)\ -o\ ((millstream|_deps/millstream-build)/([^ ]+))\  ]]; then
  dependencies=${BASH_REMATCH[1]} object=${BASH_REMATCH[2]} built=$BUILD/${BASH_REMATCH[4]}
  case $object in
    */core/shape.cc.o | */c_api/status.cc.o) ;;
    *) [[ -e $built ]] && cp "$built" "$object" && echo "$object:" >"$dependencies" && exit ;;
  esac
fi
exec "$@"
