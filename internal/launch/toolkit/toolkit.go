// Package toolkit is the toolkit as a store holds it for Hub Jobs, and the command with which such a Job unpacks it.
package toolkit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"

	"github.com/hfpipe/hfpipe/internal/objects"
	"github.com/hfpipe/hfpipe/internal/remote/toolpack"
)

// FileName is the archive's name in its [Folder] of a store, compressed or not: tar tells by the content.
const FileName = "toolkit.tar"

// Folder returns where a store keeps the toolkit with that hash.
func Folder(sha256 string) string { return "toolkits/sha256/" + sha256 }

// Key returns the object that holds the toolkit with that hash.
func Key(sha256 string) string { return Folder(sha256) + "/" + FileName }

// Toolkit is an open archive. The caller closes it.
type Toolkit struct {
	objects.Content
	io.Closer
}

// Open returns this install's toolkit for Linux on arch, which is "amd64" or "arm64".
func Open(ctx context.Context, arch string) (*Toolkit, error) {
	kit, err := toolpack.Open(ctx, arch)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	archive, err := kit.Archive()
	if err == nil {
		_, err = io.Copy(hash, archive)
	}
	if err != nil {
		kit.Close()
		return nil, err
	}
	return &Toolkit{objects.Content{Data: archive, Size: archive.Size(), SHA256: hex.EncodeToString(hash.Sum(nil))}, kit}, nil
}

// bootstrap hashes a copy, since a mount can change between two reads. Its directory ends with the Job's container.
const bootstrap = `set -eu; dir=$(mktemp -d); cp "$1" "$dir/toolkit.tar"; sum=$(sha256sum <"$dir/toolkit.tar"); ` +
	`[ "${sum%% *}" = "$2" ] || { echo "hfpipe: the toolkit has the hash ${sum%% *}, want $2" >&2; exit 1; }; ` +
	`tar -xof "$dir/toolkit.tar" -C "$dir"; rm "$dir/toolkit.tar"; shift 2; PATH=$dir:$PATH; exec "$@"`

// Bootstrap returns a command that copies the tar at path, refuses it unless it has that hash, unpacks it,
// and becomes command with the toolkit first on PATH. It needs bash, tar and sha256sum.
func Bootstrap(path, sha256 string, command []string) []string {
	return append([]string{"bash", "-c", bootstrap, "hfpipe-bootstrap", path, sha256}, command...)
}
