// Package contentdigest finds the bundles that a JSON document names.
//
// It goes by the field's name at any depth, and not by the document's type. So a collector keeps a bundle that
// a later release names in a new place, as a run lock names the code of a custom agent beside its tasks.
package contentdigest

import "regexp"

var field = regexp.MustCompile(`"content_digest"\s*:\s*"(sha256:[0-9a-f]{64})"`)

// All returns the value of each content_digest field.
func All(document []byte) (digests []string) {
	for _, match := range field.FindAllSubmatch(document, -1) {
		digests = append(digests, string(match[1]))
	}
	return digests
}
