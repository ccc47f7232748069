package collect

import (
	"bytes"
	"encoding/json"
	"regexp"

	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// maskedMember is a value that an earlier redaction has replaced, with the name, flag or scheme by which the patterns would flag it.
var maskedMember = regexp.MustCompile(`(?i)(?:[\w.-]+[\\"']*\s*[:=]\s*[\\"']*(?:bearer |basic )?|--[\w-]+ |://)\[redacted[^"\]]*\]`)

// CountRecords checks a frozen batch, which claims to be redacted: each line is a JSON object in which r finds no secret.
// path names it in faults, which never quote a line.
func CountRecords(batch []byte, path string, r *redact.Redactor) (records int, err error) {
	var faults fault.List
	number := 0
	for line := range bytes.Lines(bytes.TrimPrefix(batch, []byte("\uFEFF"))) {
		number++
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		records++
		if line[0] != '{' || !json.Valid(line) {
			faults.Add(fault.Reject("batch_invalid", "a record must be a JSON object on one line").AtLine(path, number))
		}
		if text := maskedMember.ReplaceAllString(string(line), " "); r.Text(text) != text {
			faults.Add(fault.Reject("secret_found", "the record holds what looks like a secret").AtLine(path, number).
				WithHint("replace the value with [REDACTED] before freezing the batch"))
		}
	}
	return records, faults.Err()
}
