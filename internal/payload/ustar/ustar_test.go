package ustar

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"
	"time"
)

var samples = []Header{
	{Path: "a", Mode: 0o644, Size: 5}, {Path: "d", Dir: true, Mode: 0o755},
	{Path: strings.Repeat("x", 100), Mode: 0o755}, {Path: strings.Repeat("x", 101), Mode: 0o644},
	{Path: strings.Repeat("x", 99), Dir: true, Mode: 0o755}, {Path: strings.Repeat("x", 100), Dir: true, Mode: 0o755},
	{Path: strings.Repeat("p", 120) + "/name", Mode: 0o644}, {Path: strings.Repeat("é", 46), Mode: 0o644}, {Path: "é\n= x", Mode: 0o644},
	{Path: strings.Repeat("y", 989), Mode: 0o644}, {Path: strings.Repeat("y", 990), Mode: 0o644}, {Path: strings.Repeat("z/", 2047) + "z", Mode: 0o644},
	{Path: "large", Mode: 0o644, Size: 8<<30 - 1}, {Path: "larger", Mode: 0o644, Size: 8 << 30},
}

func readWithStdlib(data []byte) (Header, error) {
	h, err := tar.NewReader(bytes.NewReader(data)).Next()
	if err != nil {
		return Header{}, err
	}
	if h.Typeflag == tar.TypeDir {
		return Header{strings.TrimSuffix(h.Name, "/"), true, h.Mode, h.Size}, nil
	}
	return Header{h.Name, false, h.Mode, h.Size}, nil
}

func TestHeadersAgreeWithArchiveTar(t *testing.T) {
	for _, want := range samples {
		ours := want.Append(nil)
		if got, err := readWithStdlib(ours); err != nil || got != want || len(ours) != want.Len() {
			t.Errorf("%.40v: archive/tar read %.40v (%v) from %d bytes", want, got, err, len(ours))
		}
		var theirs bytes.Buffer
		h := &tar.Header{Name: want.Path, Mode: want.Mode, Size: want.Size, ModTime: time.Unix(0, 0), Format: tar.FormatPAX}
		if want.Dir {
			h.Name += "/"
		}
		if err := tar.NewWriter(&theirs).WriteHeader(h); err != nil {
			t.Fatal(err)
		}
		for _, data := range [][]byte{ours, theirs.Bytes()} {
			if got, n, err := Parse(data); err != nil || got != want || n != len(data) {
				t.Errorf("%.40v: parsed %.40v (%v), %d of %d bytes", want, got, err, n, len(data))
			}
			if _, n, err := Parse(data[:len(data)-1]); err != nil || n != len(data) {
				t.Errorf("%.40v cut short: asks for %d of %d bytes (%v)", want, n, len(data), err)
			}
		}
	}
}

// The bytes of a header are part of every payload's hash, so a reader's leniency is not enough.
func TestPAXRecordsStandOnlyWhereTheyMust(t *testing.T) {
	for h, blocks := range map[Header]int{
		{Path: strings.Repeat("x", 100)}: 1, {Path: strings.Repeat("x", 101)}: 3,
		{Path: strings.Repeat("x", 99), Dir: true}: 1, {Path: strings.Repeat("x", 100), Dir: true}: 3,
		{Path: "\x7f", Size: maxOctalSize}: 1, {Path: "a", Size: maxOctalSize + 1}: 3, {Path: "\x80"}: 3,
	} {
		if got := h.Len(); got != blocks*BlockSize {
			t.Errorf("%.20v takes %d bytes, want %d blocks", h, got, blocks)
		}
	}
	if block := (Header{Path: "d", Dir: true}).Append(nil); !bytes.HasPrefix(block, []byte("d/\x00")) {
		t.Errorf("a directory is named %q", block[:3])
	}
}

func withRecords(records string) []byte {
	data := Header{Path: "x", Size: int64(len(records))}.appendBlock(nil, typePAX)
	data = append(append(data, records...), make([]byte, Padding(int64(len(records))))...)
	return samples[0].Append(data)
}

func patched(data []byte, at int, text string) []byte {
	data = bytes.Clone(data)
	copy(data[at:], text)
	block := data[at/BlockSize*BlockSize:]
	if at != checksumField.start && string(magicField.in(block)[:5]) == magic[:5] {
		putOctal(checksumField.in(block), checksum(block))
	}
	return data
}

func TestRefusedHeaders(t *testing.T) {
	plain, long := samples[0].Append(nil), samples[3].Append(nil)
	for _, c := range []struct {
		data []byte
		want string
	}{
		{patched(plain, checksumField.start, "1"), "damaged"},
		{patched(plain, magicField.start, "ustar  \x00"), "POSIX"},
		{patched(plain, sizeField.start, "8"), "octal"},
		{patched(plain, modeField.start, "/"), "octal"},
		{patched(plain, gidField.start, "1"), "owner"},
		{patched(plain, linkField.start, "x"), "link target"},
		{patched(plain, typeOffset, "L"), "tar type 'L'"},
		{patched(long, 2*BlockSize+typeOffset, "x"), "second PAX"},
		{patched(long, 2*BlockSize-1, "x"), "data follows"},
		{withRecords(record("path", "a") + record("path", "b")), "twice"},
		{withRecords(record("size", "-1")), "only a path and a size"},
		{withRecords("99 path=a\n"), "malformed"},
		{withRecords("9 path=ab"), "malformed"},
		{withRecords("2 "), "malformed"},
		{withRecords(record("path", strings.Repeat("x", maxRecordBytes-10))), "more than a path"},
	} {
		if _, _, err := Parse(c.data); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	if _, _, err := Parse(withRecords(record("path", strings.Repeat("x", maxRecordBytes-11)))); err != nil {
		t.Errorf("records at the limit: %v", err)
	}
}

// FuzzParse: a header that we accept means the same to archive/tar, unless no manifest could have its path.
func FuzzParse(f *testing.F) {
	for _, h := range samples {
		f.Add(h.Append(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		data = bytes.Clone(data)
		for at := 0; at+BlockSize <= len(data); at += BlockSize { // or hardly any mutation would get past the checksum
			if block := data[at:]; string(magicField.in(block)) == magic {
				putOctal(checksumField.in(block), checksum(block))
			}
		}
		ours, n, err := Parse(data)
		if err != nil || n > len(data) || ours.Path == "" || strings.HasSuffix(ours.Path, "/") || strings.Contains(ours.Path, "\x00") {
			return
		}
		if theirs, err := readWithStdlib(data); err == nil && theirs != ours {
			t.Fatalf("we read %+v, archive/tar %+v", ours, theirs)
		}
	})
}
