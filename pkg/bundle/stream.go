package bundle

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const hintUpstream = "look at the messages of the command that wrote it"

// writeStream writes a bundle stream around the payload. If that fails, the stream gets no end.
func writeStream(w io.Writer, m *Manifest, writePayload func() error) error {
	header := func(before []byte, name string, size int64) error {
		_, err := w.Write(ustar.Header{Path: name, Mode: 0o644, Size: size}.Append(before))
		return err
	}
	if err := header(nil, ManifestName, m.size); err != nil {
		return err
	}
	if _, err := m.WriteTo(w); err != nil {
		return err
	}
	if err := header(make([]byte, ustar.Padding(m.size)), PayloadName, m.Summary.PayloadBytes); err != nil {
		return err
	}
	if err := writePayload(); err != nil {
		return err
	}
	_, err := w.Write(make([]byte, ustar.Padding(m.Summary.PayloadBytes)+ustar.EndSize))
	return err
}

// readStreamStart reads a bundle stream up to the first byte of its payload.
func readStreamStart(in *ustar.Input) (*Manifest, error) {
	members := tar.NewReader(in)
	size, err := nextMember(members, ManifestName)
	if err != nil && in.Count == 0 && fault.KindOf(streamFault(err)) == fault.Rejected {
		return nil, fault.Reject("truncated", "the input is empty, not a bundle stream").WithHint(hintUpstream)
	} else if err != nil {
		return nil, streamFault(err)
	}
	m, err := parseManifest(cutAware{members}, size)
	if err != nil {
		return nil, err
	}
	if size, err = nextMember(members, PayloadName); err != nil {
		return nil, streamFault(err)
	}
	return m, m.checkPayloadSize(size)
}

func nextMember(members *tar.Reader, want string) (size int64, _ error) {
	h, err := members.Next()
	if err != nil {
		return 0, err
	}
	plain := h.Typeflag == tar.TypeReg
	for key := range h.PAXRecords {
		plain = plain && !strings.HasPrefix(key, "GNU.sparse.")
	}
	if !plain || strings.TrimPrefix(h.Name, "./") != want {
		return 0, fmt.Errorf("it has the member %q where the regular file %s belongs", h.Name, want)
	}
	return h.Size, nil
}

// readStreamEnd reads from the end of the payload to the real end of the input.
func readStreamEnd(in *ustar.Input, m *Manifest) error {
	if err := in.SkipZeros(int64(ustar.Padding(m.Summary.PayloadBytes) + ustar.EndSize)); err != nil {
		return streamFault(err)
	}
	return nil
}

func streamFault(err error) error {
	if _, classified := errors.AsType[*fault.Error](err); classified {
		return err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fault.Reject("truncated", "the bundle stream ends too early").WithHint(hintUpstream)
	}
	return fault.Reject("stream_invalid", "not a bundle stream: %w", err).
		WithHint("hf-bundle DIR writes one, and so does tar -C BUNDLE -c %s %s", ManifestName, PayloadName)
}

// cutAware tells a stream that was cut within a member from a member that is wrong.
type cutAware struct{ member io.Reader }

func (c cutAware) Read(p []byte) (int, error) {
	n, err := c.member.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = streamFault(err)
	}
	return n, err
}
