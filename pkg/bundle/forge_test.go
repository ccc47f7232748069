package bundle_test

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/hfpipe/hfpipe/internal/testkit/clitest"
	"github.com/hfpipe/hfpipe/pkg/bundle"
	"github.com/hfpipe/hfpipe/pkg/canonical"
)

// These types are bundle.json, spelt by the general encoder. They generate its schema, forge bundles,
// and are what the streaming parser and writer are held against.
type (
	manifestJSON struct {
		SchemaVersion string      `json:"schema_version" jsonschema:"enum=harbor-hf/benchmark-bundle/v1alpha1"`
		ContentDigest string      `json:"content_digest" jsonschema:"pattern=^sha256:[0-9a-f]{64}$,description=Digest of the canonical JSON of entries."`
		Entries       []entryJSON `json:"entries" jsonschema:"minItems=1,maxItems=1000000,description=Sorted by the bytes of path; each after its parent."`
		Payload       payloadJSON `json:"payload"`
	}
	entryJSON struct {
		Path   string `json:"path" jsonschema:"minLength=1,maxLength=4095"`
		Type   string `json:"type" jsonschema:"enum=file,enum=directory"`
		Mode   int    `json:"mode" jsonschema:"enum=420,enum=493"`
		Bytes  *int64 `json:"bytes,omitempty" jsonschema:"minimum=0,maximum=8589934592,description=Of a file only."`
		SHA256 string `json:"sha256,omitempty" jsonschema:"pattern=^[0-9a-f]{64}$,description=Of a file only."`
	}
	payloadJSON struct {
		Filename  string `json:"filename" jsonschema:"enum=payload.tar.zst"`
		MediaType string `json:"media_type" jsonschema:"enum=application/vnd.harbor-hf.benchmark-bundle.tar+zstd"`
		Bytes     int64  `json:"bytes" jsonschema:"minimum=1,maximum=35433480192"`
		SHA256    string `json:"sha256" jsonschema:"pattern=^[0-9a-f]{64}$"`
	}
)

func TestSchemas(t *testing.T) {
	clitest.Schema(t, "bundle-manifest", "Bundle manifest (bundle.json)", manifestJSON{})
	clitest.Schema(t, "bundle-summary", "Bundle summary (hf-bundle, hf-verify, hf-extract)", bundle.Summary{})
}

func dirEntry(path string) entryJSON { return entryJSON{Path: path, Type: "directory", Mode: 0o755} }

func fileEntry(path, content string) entryJSON {
	return entryJSON{Path: path, Type: "file", Mode: 0o644, Bytes: new(int64(len(content))), SHA256: canonical.SHA256([]byte(content))}
}

// forgeManifest returns a manifest whose digests are right, whatever its entries and its payload are.
func forgeManifest(entries []entryJSON, payload []byte) []byte {
	listed, _ := canonical.Marshal(entries)
	data, _ := canonical.MarshalLine(manifestJSON{"harbor-hf/benchmark-bundle/v1alpha1", canonical.Digest(listed), entries,
		payloadJSON{bundle.PayloadName, "application/vnd.harbor-hf.benchmark-bundle.tar+zstd", int64(len(payload)), canonical.SHA256(payload)}})
	return data
}

type member struct {
	tar.Header
	content string
}

func fileMember(path, content string) member {
	return member{tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: 0o644}, content}
}

func dirMember(path string) member {
	return member{Header: tar.Header{Typeflag: tar.TypeDir, Name: path + "/", Mode: 0o755}}
}

func linkMember(typeflag byte, path, target string) member {
	return member{Header: tar.Header{Typeflag: typeflag, Name: path, Linkname: target, Mode: 0o644}}
}

func tarOf(members ...member) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, m := range members {
		if m.Size = int64(len(m.content)); m.ModTime.IsZero() && m.Typeflag != tar.TypeXGlobalHeader {
			m.ModTime = time.Unix(0, 0)
		}
		if err := w.WriteHeader(&m.Header); err != nil {
			panic(err)
		}
		_, _ = w.Write([]byte(m.content))
	}
	w.Close()
	return out.Bytes()
}

var encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithSingleSegment(true))

// compress makes a frame of every frameSize bytes.
func compress(plain []byte, frameSize int) (payload []byte) {
	for ; len(plain) > 0; plain = plain[min(frameSize, len(plain)):] {
		payload = encoder.EncodeAll(plain[:min(frameSize, len(plain))], payload)
	}
	return payload
}

func streamOf(manifest, payload []byte) []byte {
	return tarOf(fileMember(bundle.ManifestName, string(manifest)), fileMember(bundle.PayloadName, string(payload)))
}

func forge(entries []entryJSON, payload []byte) []byte {
	return streamOf(forgeManifest(entries, payload), payload)
}

// The sample bundle, which the tests damage in every way.
var (
	longName      = "d/" + strings.Repeat("é", 60)
	sampleTree    = files{"a": "first", "d/": "", "d/empty": "", longName: strings.Repeat("x", 600)}
	sampleEntries = []entryJSON{fileEntry("a", "first"), dirEntry("d"), fileEntry("d/empty", ""), fileEntry(longName, sampleTree[longName])}
	sampleMembers = []member{fileMember("a", "first"), dirMember("d"), fileMember("d/empty", ""), fileMember(longName, sampleTree[longName])}
	samplePayload = compress(tarOf(sampleMembers...), 1<<20)
	sampleStream  = forge(sampleEntries, samplePayload)
)
