//go:build !linux

package machine

import (
	"context"

	"github.com/hfpipe/hfpipe/internal/run/checkup"
)

func (Machine) checkNamespaces(context.Context) *checkup.Finding {
	return &checkup.Finding{Code: "host_unavailable", Message: "the host environment needs Linux", Hint: "install Docker, or use --target ssh://HOST"}
}
