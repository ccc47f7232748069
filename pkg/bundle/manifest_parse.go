package bundle

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/payload/rules"
	"github.com/hfpipe/hfpipe/internal/payload/ustar"
	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// ParseManifest reads bundle.json to its end. It accepts only the one canonical spelling,
// of entries that keep the rules and limits and have the content digest that is stated.
func ParseManifest(r io.Reader) (*Manifest, error) {
	return parseManifest(ustar.NewInput(context.Background(), r), 0)
}

// parseManifest takes the size that the manifest is said to have, or 0. Failures of r must be faults.
func parseManifest(r io.Reader, declaredSize int64) (*Manifest, error) {
	if declaredSize > MaxManifestBytes {
		return nil, rules.TooLarge("the manifest", declaredSize, MaxManifestBytes).At(ManifestName)
	}
	const typicalEntrySize = 120
	m := &Manifest{Entries: make([]Entry, 0, min(declaredSize/typicalEntrySize, rules.MaxEntries))}
	whole, content := sha256.New(), sha256.New()
	s := &scanner{r: r, sink: whole}
	var order orderChecker

	s.fill()
	s.expect(manifestStart)
	m.Summary.ContentDigest = canonical.DigestPrefix + s.sha256Text()
	s.expect(beforeEntries)
	s.redirect(io.MultiWriter(whole, content))
	s.expect("[")
	for more := true; more; more = s.accept(",") {
		s.fill()
		if e := s.entry(); s.err == nil {
			order.check(&e)
			if len(m.Entries) == cap(m.Entries) { // append would grow by a quarter, and leave four times the garbage
				m.Entries = slices.Grow(m.Entries, len(m.Entries))
			}
			m.Entries = append(m.Entries, e)
			m.Summary.count(&e)
			s.err = checkSizes(&e, &m.Summary, s.position())
		}
	}
	s.expect("]")
	s.redirect(whole)
	s.fill()
	s.expect(payloadStart)
	m.Summary.PayloadBytes = s.number()
	s.expect(beforePayload)
	m.Summary.PayloadSHA256 = s.sha256Text()
	s.expect(manifestEnd)
	if s.at < len(s.buffer) {
		s.fail("the end")
	}
	if s.err != nil {
		return nil, s.err
	}
	s.redirect(whole)
	m.size, m.Summary.ManifestSHA256 = s.position(), hex.EncodeToString(whole.Sum(nil))
	m.checkWhole(&order.faults, canonical.DigestPrefix+hex.EncodeToString(content.Sum(nil)))
	if err := order.faults.Err(); err != nil {
		return nil, err
	}
	return m, nil
}

func (s *scanner) entry() (e Entry) {
	if e.Dir = s.accept(dirStart); e.Dir {
		e.Path = s.text()
		s.expect(dirEnd)
		return e
	}
	if !s.accept(fileStart) {
		s.fail("a file, or a directory with mode 493")
	}
	e.Bytes = s.number()
	if e.Executable = s.accept(executableMode); !e.Executable && !s.accept(plainMode) {
		s.fail("mode 420 or 493, and a path")
	}
	e.Path = s.text()
	s.expect(beforeFileHash)
	e.SHA256 = s.sha256()
	s.expect(fileEnd)
	return e
}

// checkSizes ends the parse at the first limit, before more is read.
func checkSizes(e *Entry, soFar *Summary, manifestBytes int64) error {
	if f := rules.CheckFileSize(e.Path, e.Bytes); f != nil {
		return f
	}
	if f := rules.CheckTotals(soFar.EntryCount, soFar.TotalBytes); f != nil {
		return f.At(ManifestName)
	}
	if manifestBytes > MaxManifestBytes {
		return fault.Reject(rules.CodeLimit, "is over the limit of 256 MiB").At(ManifestName)
	}
	return nil
}

func (m *Manifest) checkWhole(faults *fault.List, contentDigest string) {
	if m.size > MaxManifestBytes {
		faults.Add(rules.TooLarge("the manifest", m.size, MaxManifestBytes).At(ManifestName))
	}
	if m.Summary.PayloadBytes > MaxPayloadBytes {
		faults.Add(rules.TooLarge("the payload", m.Summary.PayloadBytes, MaxPayloadBytes).At(PayloadName))
	}
	if contentDigest != m.Summary.ContentDigest {
		faults.Add(fault.Reject("content_digest", "its entries have the digest %s, but it states %s", contentDigest, m.Summary.ContentDigest).
			At(ManifestName).WithHint(hintDamaged))
	}
}

// orderChecker demands valid paths that are sorted, unique, and each after its parent directory.
type orderChecker struct {
	previous string
	// open holds the directories whose paths begin the previous one. In sorted order no other can be a parent any more.
	open   []string
	faults fault.List
}

func (c *orderChecker) check(e *Entry) {
	for len(c.open) > 0 && !strings.HasPrefix(e.Path, c.open[len(c.open)-1]) {
		c.open = c.open[:len(c.open)-1]
	}
	if f := rules.CheckLast(e.Path); f != nil {
		c.faults.Add(f)
	} else if e.Path <= c.previous {
		c.faults.Add(fault.Reject("manifest_invalid", "stands twice in the manifest, or out of order").At(e.Path))
	} else if slash := strings.LastIndexByte(e.Path, '/'); slash != -1 && !c.isOpen(slash) {
		c.faults.Add(fault.Reject("bad_name", "does not lie in a directory of the manifest").At(e.Path))
	} else if e.Dir {
		c.open = append(c.open, e.Path)
	}
	c.previous = max(c.previous, e.Path)
}

func (c *orderChecker) isOpen(length int) bool {
	for i := len(c.open) - 1; i >= 0; i-- {
		if len(c.open[i]) <= length {
			return len(c.open[i]) == length
		}
	}
	return false
}
