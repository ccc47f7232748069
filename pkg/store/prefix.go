package store

import (
	"context"
	"regexp"
	"strings"

	"github.com/hfpipe/hfpipe/pkg/canonical"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const maxNamedMatches = 5

var prefixPattern = regexp.MustCompile(`^[0-9a-f]{4,64}$`)

// Expand returns the content digest of the one bundle whose hex digits start with prefix: four or more of them,
// with or without "sha256:". All 64 are returned as a digest without a look at the store.
func (s *Store) Expand(ctx context.Context, prefix string) (string, error) {
	digits := strings.TrimPrefix(prefix, canonical.DigestPrefix)
	if !prefixPattern.MatchString(digits) {
		return "", fault.Usage("%q is not a content digest", prefix).
			WithHint("give sha256: and 64 lower-case hex digits, as hf-stage ls prints them, or at least the first four digits")
	}
	if prefix = canonical.DigestPrefix + digits; canonical.IsDigest(prefix) {
		return prefix, nil
	}
	folders, err := s.folders(ctx)
	if err != nil {
		return "", err
	}
	var matches []string
	for _, f := range folders {
		if strings.HasPrefix(f.digest, prefix) {
			matches = append(matches, f.digest)
		}
	}
	switch len(matches) {
	case 0:
		return "", s.absent(prefix)
	case 1:
		return matches[0], nil
	}
	return "", fault.Reject("digest_ambiguous", "%d bundles start with %s, among them %s", len(matches), prefix,
		strings.Join(matches[:min(len(matches), maxNamedMatches)], ", ")).At(s.objects.URI("")).WithHint("give more digits")
}
