# shellcheck shell=bash
# What the far bash reads before there is a toolkit. Each "hfpipe:" line is a turn of the dialogue in link.go.

intact() { [ "$("$1/hf-launch" ssh-host hash 2>/dev/null </dev/null)" = "$hash" ]; }

receive() (
	umask 077
	mkdir -p "$kit"
	# Clear the uploads that were killed. ROOT may be shared with machines that have pids of their own.
	here=$HOSTNAME$(readlink /proc/self/ns/pid 2>/dev/null || :)
	stem=$root/toolkits/.new.${here//[^[:alnum:]]/}
	for old in "$stem".*; do
		pid=${old#"$stem".}
		if [ -O "$old" ] && ! kill -0 "${pid%%.*}" 2>/dev/null; then rm -rf "$old" 2>/dev/null || :; fi
	done
	new=$(mktemp -d "$stem.$$.XXXXXX")
	trap 'rm -rf "$new"' EXIT
	trap 'exit 1' HUP PIPE TERM
	echo "hfpipe: send"
	read -r size || exit 1
	head -c "$size" >"$new/tar"
	[ "$(wc -c <"$new/tar")" -eq "$size" ] || exit 1
	tar -xof - -C "$new" <"$new/tar"
	intact "$new" || { echo "the toolkit arrived damaged, or programs cannot run from $kit" >&2 && exit 1; }
	mv -f "$new"/hf-* "$kit" # file by file, so that two uploads can race
)

main() {
	set -e
	root=$1
	case $root in /*) ;; *) root=$HOME/${root#??} ;; esac
	printf '\nhfpipe: %s\n' "$(uname -sm)"
	read -r hash || exit 0
	kit=$root/toolkits/$hash
	if ! intact "$kit"; then receive; fi
	exec "$kit/hf-launch" ssh-host serve "$root"
}
