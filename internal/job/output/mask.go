package output

import (
	"errors"
	"slices"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const maxProblemChars = 2000

// AlsoMask masks a broker's capability beside the secrets, in place of the one before, which has ended.
func (d *Dir) AlsoMask(capability string) {
	d.redactor = redact.New(append(slices.Clip(d.secrets), capability)...)
}

// Redactor returns the mask, for text that takes another way.
func (d *Dir) Redactor() *redact.Redactor { return d.redactor }

// MaskedFiles counts the files in which a secret was found.
func (d *Dir) MaskedFiles() int { return int(d.masked.Load()) }

// Clean returns f with its secrets masked and its text bounded: much of it comes from Harbor and from tasks.
func (d *Dir) Clean(f *fault.Error) *fault.Error {
	cleaned := *f
	cleaned.Path = d.redactor.String(f.Path)
	cleaned.Err = errors.New(redact.Head(d.redactor.String(f.Err.Error()), maxProblemChars))
	return &cleaned
}

// Problem returns f, cleaned, as a record holds it.
func (d *Dir) Problem(f *fault.Error) *layout.Problem {
	return &layout.Problem{Code: f.Code, Message: d.Clean(f).Error(), Hint: f.Hint}
}

// Warn passes f on, cleaned.
func (d *Dir) Warn(f *fault.Error) { d.warn(d.Clean(f)) }
