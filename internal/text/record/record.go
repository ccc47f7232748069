// Package record reads the versioned JSON records that hfpipe stores.
//
// A record names its format in schema_version. Unknown keys are ignored, since a later release may add one under the
// same version; a change that an older reader must not ignore takes a new version.
package record

import (
	"encoding/json"
	"slices"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Parse decodes data into v if its schema_version is one of versions, the first of which is the current one.
// code is that of the fault for a truncated or malformed record, and otherVersion that for an unknown version.
func Parse(data []byte, v any, code, otherVersion string, versions ...string) error {
	var head struct {
		Version string `json:"schema_version"`
	}
	err := json.Unmarshal(data, &head)
	if err == nil && !slices.Contains(versions, head.Version) {
		return fault.Reject(otherVersion, "schema_version is %q, want %q", head.Version, versions[0]).
			WithHint("read it with the release of hfpipe that wrote it")
	}
	if err == nil {
		err = json.Unmarshal(data, v)
	}
	if err != nil {
		return fault.Reject(code, "not a whole %s record: %w", versions[0], err)
	}
	return nil
}
