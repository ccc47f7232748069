# shellcheck shell=bash
# What the far bash reads before there is a toolkit. Each "hfpipe:" line is a turn of the dialogue in link.go.

intact() { [ "$("$1/hf-launch" ssh-host hash 2>/dev/null </dev/null)" = "$hash" ]; }

receive() (
	umask 077
	mkdir -p "$kits"
	# Clear the uploads that were killed. ROOT may be shared with machines that have pids of their own.
	here=$HOSTNAME$(readlink /proc/self/ns/pid 2>/dev/null || :)
	stem=$kits/.new.${here//[^[:alnum:]]/}
	for old in "$stem".*; do
		pid=${old#"$stem".}
		if [ -O "$old" ] && ! kill -0 "${pid%%.*}" 2>/dev/null; then rm -rf "$old" 2>/dev/null || :; fi
	done
	new=$(mktemp -d "$stem.$$.XXXXXX") part=$kits/.part.$hash
	# An upload that is cut leaves its part, and the next one takes it by renaming it.
	trap 'mv "$new/part" "$part" 2>/dev/null || :; rm -rf "$new"' EXIT
	trap 'exit 1' HUP PIPE TERM
	mv "$part" "$new/part" 2>/dev/null || : >"$new/part"
	echo "hfpipe: send $(wc -c <"$new/part")"
	read -r from size || exit 1
	[ "$from" != 0 ] || : >"$new/part"
	head -c "$((size - from))" >>"$new/part"
	[ "$(wc -c <"$new/part")" -eq "$size" ] || exit 1
	mv "$new/part" "$new/tar"
	(cd "$new" && tar -xof tar)
	intact "$new" || { echo "the toolkit arrived damaged, or programs cannot run from $kits" >&2 && exit 1; }
	mkdir -p "$kits/$hash"
	mv -f "$new"/hf-* "$kits/$hash" # file by file, so that two uploads can race
)

main() {
	set -e
	root=$1
	case $root in /*) ;; *) root=$HOME/${root#??} ;; esac
	printf '\nhfpipe: %s\n' "$(uname -sm)"
	read -r hash stay || exit 0
	kits=$root/toolkits
	if intact "$kits/$hash"; then exec "$kits/$hash/hf-launch" ssh-host serve "$root"; fi
	if [ "$stay" = false ]; then
		kits=$(mktemp -d)
		trap 'rm -rf "$kits"' EXIT
	fi
	receive
	"$kits/$hash/hf-launch" ssh-host serve "$root"
	exit
}
