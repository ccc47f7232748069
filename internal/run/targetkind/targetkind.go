// Package targetkind is the one table of the places where Jobs can run.
package targetkind

import (
	"strings"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// Kind is a kind of target. It is also the value of a Job's HFPIPE_TARGET.
type Kind string

// The kinds.
const (
	Local Kind = "local"
	Hub   Kind = "hf"
	Slurm Kind = "slurm"
	SSH   Kind = "ssh"
)

// All lists the kinds in the order in which help and errors name them.
var All = []Kind{Local, Hub, Slurm, SSH}

// Form returns the kind as a user types it.
func (k Kind) Form() string {
	if k == SSH {
		return "ssh://HOST"
	}
	return string(k)
}

// Forms names every kind, for a sentence.
func Forms() string {
	var forms []string
	for _, kind := range All {
		forms = append(forms, kind.Form())
	}
	last := len(forms) - 1
	return strings.Join(forms[:last], ", ") + " or " + forms[last]
}

// Of returns the kind of a target. "" is local. The target is not echoed, since a URL may hold a password.
func Of(target string) (Kind, error) {
	if target == "" {
		return Local, nil
	}
	for _, kind := range All {
		prefix, addressed := strings.CutSuffix(kind.Form(), "HOST")
		if target == prefix || addressed && strings.HasPrefix(target, prefix) {
			return kind, nil
		}
	}
	return "", fault.Usage("the target must be %s", Forms())
}

// Default returns the target of a run whose store is at that location: hf for a Bucket, else local.
func Default(store string) string {
	if strings.HasPrefix(store, "hf://") {
		return string(Hub)
	}
	return string(Local)
}
