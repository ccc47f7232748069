#!/bin/bash
# usage: with-harbor.sh REQUIREMENT SECRET_NAMES PROGRAM COMMAND...
#
# Becomes COMMAND with harbor or PROGRAM on PATH: the image's, or else that of REQUIREMENT in a new virtual environment.
# The installer runs other people's build scripts, so it gets none of the Job's secrets, nor its Git settings.
set -eu
if ! command -v harbor >/dev/null && ! command -v "$3" >/dev/null; then
	echo "hfpipe: the image has no harbor; installing $1" >&2
	dir=$(mktemp -d)
	(
		for name in $2 ${!GIT_@}; do [ "$name" = GIT_SSL_CAINFO ] || unset "$name"; done
		export HOME="$dir" GIT_TERMINAL_PROMPT=0
		if command -v uv >/dev/null; then
			uv venv -q --python '>=3.12' "$dir/venv" && uv pip install -q --python "$dir/venv/bin/python" "$1"
		else
			python3 -m venv "$dir/venv" && "$dir/venv/bin/pip" install -q --disable-pip-version-check "$1"
		fi
	) >&2 || {
		echo "hfpipe: cannot install Harbor; use an image that has harbor, or uv, or Python 3.12 with venv" >&2
		exit 3
	}
	PATH=$PATH:$dir/venv/bin
fi
shift 3
exec "$@"
