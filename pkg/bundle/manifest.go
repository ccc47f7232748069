package bundle

import (
	"crypto/sha256"

	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/pkg/fault"
	"github.com/hfpipe/hfpipe/pkg/source"
)

// The two files of a bundle, and their limits.
const (
	ManifestName = "bundle.json"
	PayloadName  = "payload.tar.zst"

	MaxManifestBytes = 256 << 20
	MaxPayloadBytes  = 33 << 30
)

// Entry is one file or directory.
type Entry struct {
	Path       string
	Dir        bool
	Executable bool // this field and the next two are for files only
	Bytes      int64
	SHA256     [sha256.Size]byte
}

func (e *Entry) header() ustar.Header { return ustar.NewHeader(e.Path, e.Dir, e.Executable, e.Bytes) }

// Manifest is bundle.json. It comes from [ParseManifest], a [Reader] or a [Builder], and must not be changed.
type Manifest struct {
	// Entries are sorted by the bytes of their paths.
	Entries []Entry
	Summary Summary

	size int64
}

// Size returns the length of bundle.json.
func (m *Manifest) Size() int64 { return m.size }

// Summary identifies a bundle and says how large it is.
type Summary struct {
	ContentDigest  string `json:"content_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$,description=Digest of the entries: the identity of the tree."`
	ManifestSHA256 string `json:"manifest_sha256" jsonschema:"pattern=^[0-9a-f]{64}$,description=SHA-256 of bundle.json: the identity of this encoding."`
	PayloadSHA256  string `json:"payload_sha256" jsonschema:"pattern=^[0-9a-f]{64}$"`
	PayloadBytes   int64  `json:"payload_bytes" jsonschema:"minimum=1"`
	EntryCount     int    `json:"entry_count" jsonschema:"minimum=1,description=Files and directories."`
	FileCount      int    `json:"file_count" jsonschema:"minimum=0"`
	TotalBytes     int64  `json:"total_bytes" jsonschema:"minimum=0,description=Sum of the sizes of the files."`
}

func (s *Summary) count(e *Entry) {
	s.EntryCount++
	if !e.Dir {
		s.FileCount++
		s.TotalBytes += e.Bytes
	}
}

// Lock returns the source lock that names this bundle.
func (s Summary) Lock() source.Lock {
	return source.NewLock(source.Source{Type: source.Bundle, ContentDigest: s.ContentDigest, ManifestSHA256: s.ManifestSHA256})
}

// Answers reports why this is not the bundle that lock names.
func (s Summary) Answers(lock source.Lock) error {
	switch want := lock.Source; {
	case want.Type != source.Bundle:
		return fault.Reject("lock_mismatch", "the lock names a %s source, not a bundle", want.Type)
	case want.ContentDigest != s.ContentDigest:
		return fault.Reject("lock_mismatch", "the bundle's content digest is %s, but the lock demands %s", s.ContentDigest, want.ContentDigest).
			WithHint("these are not the files that were locked; fetch the locked bundle, or plan again")
	case want.ManifestSHA256 != s.ManifestSHA256:
		return fault.Reject("lock_mismatch", "the bundle has the locked content in another encoding: its manifest_sha256 is %s, but the lock demands %s",
			s.ManifestSHA256, want.ManifestSHA256).WithHint("fetch the locked bundle from its store, or plan again against this one")
	}
	return nil
}
