package output

import (
	"errors"

	"github.com/hfpipe/hfpipe/internal/run/layout"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

const maxProblemChars = 2000

// AlsoMask adds a value, such as a broker's capability, to the secrets. It is not for concurrent use with itself.
func (d *Dir) AlsoMask(value string) {
	d.secrets = append(d.secrets, value)
	d.redactor.Store(redact.New(d.secrets...))
}

// Redactor returns the mask, for text that takes another way.
func (d *Dir) Redactor() *redact.Redactor { return d.redactor.Load() }

// MaskedFiles counts the files in which a secret was found.
func (d *Dir) MaskedFiles() int { return int(d.masked.Load()) }

// Clean returns f with its secrets masked and its text bounded: much of it comes from Harbor and from tasks.
func (d *Dir) Clean(f *fault.Error) *fault.Error {
	cleaned := *f
	cleaned.Path = d.Redactor().String(f.Path)
	cleaned.Err = errors.New(redact.Head(d.Redactor().String(f.Err.Error()), maxProblemChars))
	return &cleaned
}

// Problem returns f, cleaned, as a record holds it.
func (d *Dir) Problem(f *fault.Error) *layout.Problem {
	return &layout.Problem{Code: f.Code, Message: d.Clean(f).Error(), Hint: f.Hint}
}

// Warn passes f on, cleaned.
func (d *Dir) Warn(f *fault.Error) {
	if f.Code == "secret_masked" {
		d.masked.Add(1)
	}
	d.warn(d.Clean(f))
}
