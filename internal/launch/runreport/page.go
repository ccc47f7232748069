// Package runreport is what hf-launch prints of a run. Each report is JSON with a schema in schemas/,
// and has a Text for a person at a terminal.
package runreport

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/hfpipe/hfpipe/internal/text/table"
	"github.com/hfpipe/hfpipe/pkg/store"
)

// page is a report for a terminal: a column of labels, and one of values.
type page struct{ table.Table }

func (p *page) line(label, format string, args ...any) { p.Row(label, fmt.Sprintf(format, args...)) }

func (p *page) receipt(r *store.Receipt) {
	if r == nil {
		return
	}
	action := string(r.Action)
	if r.Would != "" {
		action = "would " + r.Would
	}
	p.line("bundle", "%s: %d files, %s", action, r.FileCount, humanize.IBytes(uint64(r.TotalBytes)))
	p.line("", "%s", r.URI)
}

func (p *page) secrets(secrets []SecretUse) {
	for _, secret := range secrets {
		p.line("secret", "%s from $%s", secret.Name, secret.Variable)
		if !secret.Set {
			p.line("", "which is not set")
		}
	}
}
