//go:build !linux

package harbortest

import (
	"errors"
	"os/exec"
)

func startOffline(*exec.Cmd) error { return errors.New("this is not Linux") }

func raiseLoopback() error { return nil }
