package redact

import "strings"

// Every is [New] for values that were handed over as secrets: it masks the short ones too, and each line of the others.
func Every(values ...string) *Redactor {
	var lines []string
	for _, value := range values {
		lines = append(lines, strings.Split(value, "\n")...)
	}
	r := New(append(lines, values...)...)
	for _, value := range values {
		if value = strings.TrimSpace(value); value != "" {
			r.needles = append(r.needles, []byte(value))
		}
	}
	return r
}
