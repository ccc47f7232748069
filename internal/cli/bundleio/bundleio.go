// Package bundleio opens the BUNDLE operand of a command: a bundle directory, a file that holds a bundle stream, or stdin.
package bundleio

import (
	"io"
	"os"
	"runtime/debug"

	"github.com/hfpipe/hfpipe/internal/cli"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// Open opens a bundle and checks its manifest. The caller closes the reader.
func Open(env *cli.Env, operand string) (*bundle.Reader, error) {
	var stream io.Reader
	var err error
	switch {
	case cli.IsStdin(operand):
		stream, err = env.Stdin("a bundle")
	case isPipe(operand):
		stream, err = env.OpenPipe(operand, "a bundle")
	default:
		return bundle.Open(operand)
	}
	if err != nil {
		return nil, err
	}
	return bundle.NewReader(stream)
}

func isPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

// CollectLess is for a command that does nothing but read a bundle. Its heap is the manifest and a few buffers,
// all in use to the end, so the early collections of a growing heap would only cost time.
func CollectLess() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
	}
}

// OpenLocked is [Open] for a bundle that must answer the source lock in lockFile, unless that is empty.
func OpenLocked(env *cli.Env, operand, lockFile string) (_ *bundle.Reader, err error) {
	if lockFile == "" {
		return Open(env, operand)
	}
	if cli.IsStdin(lockFile) && cli.IsStdin(operand) {
		return nil, fault.Usage("the bundle and the lock cannot both come from stdin")
	}
	var lock source.Lock
	if lock, err = env.ReadLock(lockFile); err != nil {
		return nil, err
	}
	r, err := Open(env, operand)
	if err != nil {
		return nil, err
	}
	if err := r.Manifest.Summary.Answers(lock); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// CheckDigestFlag refuses a --digest that is given and is no whole digest.
func CheckDigestFlag(digest string) error {
	if digest != "" && !canonical.IsDigest(digest) {
		return fault.Usage("--digest takes sha256: and 64 lower-case hex digits")
	}
	return nil
}

// CheckDigest demands the content digest of --digest, if it is given.
func CheckDigest(m *bundle.Manifest, digest string) error {
	if digest != "" && digest != m.Summary.ContentDigest {
		return fault.Reject("digest_mismatch", "the bundle's content digest is %s, not %s", m.Summary.ContentDigest, digest)
	}
	return nil
}
